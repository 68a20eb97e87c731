//! The agent's loop for its pool: hear the order, move the node on, and report.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use stanchion_client::{Backoff, with_jitter};
use stanchion_machine_config::MachineConfigSpec;
use stanchion_machine_config::protocol::{Order, Report};
use stanchion_node_update::{Progress, Updater};
use tokio::time::{sleep, timeout};

use crate::Settings;
use crate::link::Link;

/// Between two looks at an update that is under way.
const TICK: Duration = Duration::from_millis(500);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// For an answer that needs no waiting. A rollback must not hang on a network that the update broke.
const PATIENCE: Duration = Duration::from_secs(20);
/// No order has this digest, so the answer comes at once.
const AT_ONCE: &str = "none";

/// What the agent has from the operator, and loses with the connection.
struct Session {
    link: Link,
    order: Order,
    /// The spec of the order's config, while the node is updating to it.
    desired: Option<Arc<MachineConfigSpec>>,
    /// The last report, and the order that it answered.
    sent: Option<(Report, Order)>,
}

/// Ends only if the node's root cannot be used.
pub async fn serve(cluster: &kube::Client, settings: &Settings) -> anyhow::Result<()> {
    let Some(own) = &settings.pools else { return std::future::pending().await };
    let mut machine = Updater::new(own.clone())?;
    let (mut session, mut complaint) = (None::<Session>, String::new());
    let mut backoff = Backoff::new(TICK, LONGEST_PAUSE).with_factor(1.5);
    loop {
        // The first step comes before any contact, so that an interrupted write is undone at once.
        let (order, desired) = session.as_ref().map(|it| (it.order.clone(), it.desired.clone())).unzip();
        let progress;
        (machine, progress) = tokio::task::spawn_blocking(move || {
            let progress = machine.step(order.as_ref(), desired.flatten().as_deref());
            (machine, progress)
        })
        .await?;

        let told = match &mut session {
            Some(session) => session.tell(&progress.report).await,
            None => Ok(()),
        };
        if progress.wants_reboot {
            machine = tokio::task::spawn_blocking(move || {
                machine.reboot();
                machine
            })
            .await?;
        }
        let heard = async {
            told?;
            match session.take() {
                Some(session) => session.listen(&progress).await,
                None => timeout(PATIENCE * 2, Session::open(cluster, settings)).await?,
            }
        };
        match heard.await {
            Ok(heard) => {
                if heard.sent.is_some() {
                    backoff.reset();
                    complaint.clear();
                }
                session = Some(heard);
            }
            Err(error) => {
                let error = format!("{error:#}");
                if error != complaint {
                    tracing::warn!("cannot follow the node's pool: {error}");
                }
                sleep(with_jitter(backoff.next_delay())).await;
                (session, complaint) = (None, error);
            }
        }
    }
}

impl Session {
    async fn open(cluster: &kube::Client, settings: &Settings) -> anyhow::Result<Self> {
        let link =
            Link::open(cluster.clone(), &settings.namespace, &settings.token_file, &settings.node.name)
                .await?;
        let order = link.order(AT_ONCE).await?;
        Self { link, order: Order::default(), desired: None, sent: None }.follow(order).await
    }

    async fn tell(&mut self, report: &Report) -> anyhow::Result<()> {
        let telling = Some((report.clone(), self.order.clone()));
        if self.sent != telling {
            timeout(PATIENCE, self.link.send_state(report)).await?.context("cannot report")?;
            self.sent = telling;
        }
        Ok(())
    }

    async fn listen(self, progress: &Progress) -> anyhow::Result<Self> {
        let order = if progress.busy {
            sleep(TICK.max(progress.retry_delay)).await;
            timeout(PATIENCE, self.link.order(AT_ONCE)).await??
        } else {
            self.link.order(&self.order.digest()).await?
        };
        self.follow(order).await
    }

    async fn follow(mut self, order: Order) -> anyhow::Result<Self> {
        if !order.state.is_in_progress() {
            self.desired = None;
        } else if self.desired.is_none() || order.desired != self.order.desired {
            self.desired = timeout(PATIENCE, self.link.config(&order.desired)).await??.map(Arc::new);
        }
        Ok(Self { order, ..self })
    }
}
