//! What wakes each controller.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use futures::StreamExt;
use k8s_openapi::api::core::v1::ConfigMap;
use kube::runtime::controller::{self, Action};
use kube::runtime::reflector::ObjectRef;
use kube::runtime::{Controller, watcher};
use kube::{Api, Client, ResourceExt};
use stanchion_client::Backoff;
use stanchion_crds::*;

use crate::context::{Context, lock};
use crate::objects::{self, Object};
use crate::{binding, bundle, custom_rule, scan, server, suite, tailoring};

/// Made before the context, which reads two of their caches. Nothing is watched until they run.
pub struct Controllers {
    pub scans: Controller<ComplianceScan>,
    pub suites: Controller<ComplianceSuite>,
}

fn all() -> watcher::Config {
    watcher::Config::default()
}

impl Controllers {
    pub fn new(client: &Client, namespace: &str) -> Self {
        Self {
            scans: Controller::new(Api::namespaced(client.clone(), namespace), all()),
            suites: Controller::new(Api::namespaced(client.clone(), namespace), all()),
        }
    }

    pub async fn run(self, context: Arc<Context>) {
        let bundles = Controller::new(context.api::<ProfileBundle>(), all());
        let tailorings = Controller::new(context.api::<TailoredProfile>(), all());
        let tailorings =
            woken_by::<_, ProfileBundle>(tailorings, &context).owns(context.api::<ConfigMap>(), all());
        let tailorings = woken_by::<_, CustomRule>(tailorings, &context);
        let custom_rules = Controller::new(context.api::<CustomRule>(), all());
        let bindings = Controller::new(context.api::<ScanSettingBinding>(), all());
        let bindings = woken_by::<_, ProfileBundle>(bindings, &context);
        let bindings = woken_by::<_, TailoredProfile>(bindings, &context);
        let bindings =
            woken_by::<_, ScanSetting>(bindings, &context).owns(context.api::<ComplianceSuite>(), all());
        let suites = self.suites.owns(context.api::<ComplianceScan>(), all());
        let requests = Controller::new(context.api::<RawResultRequest>(), all());
        tokio::join!(
            drive(bundles, bundle::reconcile, &context),
            drive(custom_rules, custom_rule::reconcile, &context),
            drive(tailorings, tailoring::reconcile, &context),
            drive(bindings, binding::reconcile, &context),
            drive(suites, suite::reconcile, &context),
            drive(self.scans, scan::reconcile, &context),
            crate::remediation::run(context.clone()),
            drive(requests, server::expire_request, &context),
        );
    }
}

/// Any change to an `Other` wakes every `K`. There are few of either.
fn woken_by<K, Other>(controller: Controller<K>, context: &Context) -> Controller<K>
where
    K: Object + Send + Sync + 'static,
    Other: Object<Scope = k8s_openapi::NamespaceResourceScope> + Send + 'static,
{
    let store = controller.store();
    let everything =
        move |_| store.state().iter().map(|object| ObjectRef::from_obj(&**object)).collect::<Vec<_>>();
    controller.watches(context.api::<Other>(), all(), everything)
}

#[derive(Debug)]
struct Failure(anyhow::Error);

impl std::fmt::Display for Failure {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(&objects::describe(&self.0))
    }
}

impl std::error::Error for Failure {}

/// Calls `reconcile` with a fresh read of each object that needs it.
async fn drive<K, F>(controller: Controller<K>, reconcile: fn(Arc<Context>, K) -> F, context: &Arc<Context>)
where
    K: Object<Scope = k8s_openapi::NamespaceResourceScope> + Send + Sync + 'static,
    F: Future<Output = anyhow::Result<Action>> + Send + 'static,
{
    // The objects whose last pass failed, by UID, and when it did.
    let failing = Arc::new(Mutex::new(HashMap::<Option<String>, (Backoff, Instant)>::new()));
    let recovering = failing.clone();
    let pass = move |cached: Arc<K>, context: Arc<Context>| {
        let recovering = recovering.clone();
        async move {
            let action = match context.api::<K>().get_opt(&cached.name_any()).await {
                Ok(Some(object)) => reconcile(context, object).await.map_err(Failure)?,
                Ok(None) => Action::await_change(),
                Err(error) => return Err(Failure(error.into())),
            };
            lock(&recovering).remove(&cached.uid());
            Ok(action)
        }
    };
    let retry = move |object: Arc<K>, failure: &Failure, _| {
        if !objects::is_conflict(&failure.0) {
            tracing::warn!("{} {}: {failure}", K::kind(&()), object.name_any());
        }
        let mut failing = lock(&failing);
        let mut backoff = failing.remove(&object.uid()).map(|(backoff, _)| backoff).unwrap_or_default();
        let wait = backoff.after(&failure.0);
        // An object that was deleted gets no last pass in which to be forgotten.
        failing.retain(|_, (_, failed)| failed.elapsed() < Duration::from_secs(3600));
        failing.insert(object.uid(), (backoff, Instant::now()));
        Action::requeue(wait)
    };
    let log_watch_errors = |outcome| async move {
        if let Err(controller::Error::QueueError(error)) = outcome {
            tracing::warn!("a watch for the {} controller failed: {error}", K::kind(&()));
        }
    };
    controller.run(pass, retry, context.clone()).for_each(log_watch_errors).await;
}
