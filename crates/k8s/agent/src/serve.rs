//! The agent's loop.

use std::convert::Infallible;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::time::{Duration, Instant};

use anyhow::{Context, ensure};
use stanchion_client::{Backoff, with_jitter};
use stanchion_crds::node_files::{FileState, SurveyTask};
use stanchion_protocol::{Report, ScanTask, Task};
use stanchion_server::{Shutdown, serve_health};
use tokio::net::TcpListener;
use tokio::time::{sleep, timeout};

use crate::link::{Link, Withdrawn};
use crate::{Node, child, pool};

const SHORTEST_PAUSE: Duration = Duration::from_millis(200);
const LONGEST_PAUSE: Duration = Duration::from_secs(8);
/// How often a long scan asks whether it is still wanted.
const CHECK_IN: Duration = Duration::from_secs(10);
/// A survey reads a few files, so only a dead mount takes this long.
const SURVEY_WITHIN: Duration = Duration::from_secs(60);

pub struct Settings {
    pub node: Node,
    pub namespace: String,
    pub token_file: PathBuf,
    pub health_listen: Option<SocketAddr>,
    /// Set if the agent may write to the node.
    pub pools: Option<stanchion_node_update::Settings>,
}

/// Runs until a signal.
pub async fn run(cluster: kube::Client, settings: Settings) -> anyhow::Result<()> {
    ensure!(settings.node.root.is_dir(), "the root {} is not a folder", settings.node.root.display());
    let shutdown = Shutdown::on_signal(Duration::ZERO)?;
    let joined = Arc::new(AtomicBool::new(false));
    if let Some(address) = settings.health_listen {
        let listener =
            TcpListener::bind(address).await.with_context(|| format!("cannot listen on {address}"))?;
        let joined = joined.clone();
        let ready = move || joined.load(Ordering::Relaxed).then_some(()).ok_or("not joined to an operator");
        tokio::spawn(serve_health(listener, shutdown.clone(), ready));
    }
    let persist = async {
        let mut backoff = Backoff::new(SHORTEST_PAUSE, LONGEST_PAUSE).with_factor(1.5);
        loop {
            let began = Instant::now();
            let Err(error) = attend(&cluster, &settings, &joined).await;
            tracing::warn!("{error:#}");
            let was_steady = joined.swap(false, Ordering::Relaxed) && began.elapsed() > LONGEST_PAUSE;
            if was_steady {
                backoff.reset();
            }
            sleep(with_jitter(backoff.next_delay())).await;
        }
    };
    tokio::select! {
        () = persist => Ok(()),
        ended = pool::serve(&cluster, &settings) => ended,
        () = shutdown.stopping() => Ok(()),
    }
}

async fn attend(
    cluster: &kube::Client,
    settings: &Settings,
    joined: &AtomicBool,
) -> anyhow::Result<Infallible> {
    let link =
        Link::open(cluster.clone(), &settings.namespace, &settings.token_file, &settings.node.name).await?;
    tracing::info!("joined the operator as {}", settings.node.name);
    joined.store(true, Ordering::Relaxed);
    loop {
        let task = match link.next_task().await.context("lost the operator")? {
            Some(Task::Scan(task)) => task,
            Some(Task::Survey(task)) => {
                answer(&link, &task, &settings.node).await?;
                continue;
            }
            None => continue,
        };
        match perform(&link, &task, &settings.node).await {
            Err(error) if error.is::<Withdrawn>() => tracing::info!("scan {} was withdrawn", task.scan),
            done => done.with_context(|| format!("cannot deliver scan {}", task.scan))?,
        }
    }
}

async fn answer(link: &Link, task: &SurveyTask, node: &Node) -> anyhow::Result<()> {
    let surveyed =
        timeout(SURVEY_WITHIN, child::survey(node, task)).await.context("reading the files took too long");
    let answers = surveyed.flatten().unwrap_or_else(|error| {
        task.files.keys().map(|path| (path.clone(), FileState::Unreadable(format!("{error:#}")))).collect()
    });
    link.send_survey(&task.id, &answers).await.context("cannot deliver a survey of files")
}

/// A long scan must not hold up another suite's fixes. Most scans are over before this asks.
async fn answer_while_scanning(link: &Link, node: &Node) -> Infallible {
    loop {
        sleep(Duration::from_secs(2)).await;
        if let Ok(Some(Task::Survey(task))) = link.next_survey().await
            && let Err(error) = answer(link, &task, node).await
        {
            tracing::warn!("{error:#}");
        }
    }
}

async fn perform(link: &Link, task: &ScanTask, node: &Node) -> anyhow::Result<()> {
    let began = Instant::now();
    let content = link.content(&task.id).await?;
    let withdrawn = async {
        sleep(CHECK_IN).await;
        while !link.is_withdrawn(&task.id).await {
            sleep(CHECK_IN).await;
        }
    };
    let scanned = tokio::select! {
        scanned = child::scan(node, task, &content) => scanned,
        () = withdrawn => return Err(Withdrawn.into()),
        never = answer_while_scanning(link, node) => match never {},
    };
    let report = match scanned {
        Ok((report, raw)) => {
            if !raw.is_empty()
                && let Err(error) = link.send_raw(&task.id, raw).await
            {
                tracing::warn!("cannot deliver the raw result of scan {}: {error:#}", task.scan);
            }
            report
        }
        Err(error) => Report::Failed(format!("{error:#}")),
    };
    if let Report::Failed(why) = &report {
        tracing::warn!("scan {} failed: {why}", task.scan);
    }
    link.send_report(&task.id, &report).await?;
    tracing::info!("reported scan {} after {:.2?}", task.scan, began.elapsed());
    Ok(())
}
