//! The guard's Prometheus metrics.

use std::hash::BuildHasher;
use std::time::Duration;

use foldhash::HashSet;
use foldhash::quality::RandomState;
use parking_lot::Mutex;
use prometheus::core::Collector;
use prometheus::{
    HistogramOpts, HistogramVec, IntCounter, IntCounterVec, IntGauge, Opts, Registry, TextEncoder,
};
use stanchion_policy::{Refusal, Request, Subject};

use crate::route::Route;

/// OpenKruise's counters have a series for each object and user. Past this many, the rest share one.
const MAX_SERIES: usize = 2000;

pub struct Metrics {
    registry: Registry,
    reviews: IntCounterVec,
    durations: HistogramVec,
    refusals: IntCounterVec,
    namespaces: IntCounterVec,
    definitions: IntCounterVec,
    workloads: IntCounterVec,
    series: Mutex<HashSet<u64>>,
    hasher: RandomState,
    pub dropped_events: IntCounter,
    pub protected_objects: IntGauge,
    pub failing_kinds: IntGauge,
    pub registered: IntGauge,
}

impl Metrics {
    pub fn new() -> prometheus::Result<Self> {
        fn add<C: Collector + Clone + 'static>(registry: &Registry, metric: C) -> prometheus::Result<C> {
            registry.register(Box::new(metric.clone())).map(|()| metric)
        }
        let registry = Registry::new();
        let counters =
            |name, help, labels: &[&str]| add(&registry, IntCounterVec::new(Opts::new(name, help), labels)?);
        let gauge = |name, help| add(&registry, IntGauge::new(name, help)?);
        let durations = HistogramOpts::new("stanchion_guard_review_duration_seconds", "Time to a verdict")
            .buckets(vec![0.0001, 0.001, 0.01, 0.1, 0.5, 1.0, 2.5, 5.0, 10.0]);
        let dropped = IntCounter::new("stanchion_guard_dropped_events_total", "Refusals that got no Event")?;
        let (verdict, cause) = (["guard", "verdict"], ["guard", "cause"]);
        let (name, workload) = (["name", "username"], ["kind_namespace_name", "username"]);
        let protected = "Protected objects of the searched kinds";
        let registered = "1 if certificates and webhooks were last kept without error";
        Ok(Self {
            reviews: counters("stanchion_guard_reviews_total", "Reviews, without dry runs", &verdict)?,
            durations: add(&registry, HistogramVec::new(durations, &["guard"])?)?,
            refusals: counters("stanchion_guard_refusals_total", "Refusals by cause", &cause)?,
            namespaces: counters("namespace_deletion_protection", "Refused deletions of namespaces", &name)?,
            definitions: counters("crd_deletion_protection", "Refused deletions of CRDs", &name)?,
            workloads: counters("workload_deletion_protection", "Refused deletions of workloads", &workload)?,
            series: Mutex::default(),
            hasher: RandomState::default(),
            dropped_events: add(&registry, dropped)?,
            protected_objects: gauge("stanchion_guard_protected_objects", protected)?,
            failing_kinds: gauge("stanchion_guard_failing_kinds", "Searched kinds that cannot be followed")?,
            registered: gauge("stanchion_guard_registered", registered)?,
            registry,
        })
    }

    pub fn encode(&self) -> String {
        TextEncoder::new().encode_to_string(&self.registry.gather()).unwrap_or_default()
    }

    pub fn count_review(&self, route: Route<'_>, verdict: &str) {
        self.reviews.with_label_values(&[route.name(), verdict]).inc();
    }

    pub fn time_review(&self, route: Route<'_>, took: Duration) {
        self.durations.with_label_values(&[route.name()]).observe(took.as_secs_f64());
    }

    /// Counts a refusal by its cause, and a refused deletion also in OpenKruise's counters.
    pub fn count_refusal<O, Old>(&self, route: Route<'_>, request: &Request<O, Old>, refusal: &Refusal) {
        self.refusals.with_label_values(&[route.name(), refusal.cause.name()]).inc();
        let (Route::Deletion, Some(Subject { kind, namespace, name, .. })) = (route, &refusal.subject) else {
            return;
        };
        let (counters, object) = match (request.resource.group.as_str(), request.resource.resource.as_str()) {
            ("", "namespaces") => (&self.namespaces, name.to_string()),
            ("apiextensions.k8s.io", _) => (&self.definitions, name.to_string()),
            ("apps", "deployments" | "replicasets" | "statefulsets")
            | ("apps.kruise.io", "clonesets" | "statefulsets" | "uniteddeployments") => {
                (&self.workloads, [kind.as_str(), namespace, name].join("_"))
            }
            _ => return,
        };
        let labels = [object.as_str(), &request.user_info.username];
        counters.with_label_values(&if self.reserve_series(labels) { labels } else { ["(other)"; 2] }).inc();
    }

    /// Whether these labels have, or can still get, a series of their own.
    fn reserve_series(&self, labels: [&str; 2]) -> bool {
        let key = self.hasher.hash_one(labels);
        let mut series = self.series.lock();
        series.contains(&key)
            || series.len() < MAX_SERIES && labels.concat().len() < 1024 && series.insert(key)
    }
}
