//! A Platform scan, which runs in the operator.

use stanchion_bundle::{evaluate_until, with_plan};
use stanchion_crds::protocol::{Check, ScanTask};
use stanchion_probes::System;
use stanchion_results::Stream;
use stanchion_sources::Needs;

use super::raw::RawSink;
use super::stop::StopOnDrop;
use crate::content::with_parsed;
use crate::context::Context;

/// What the raw result is called, in place of a node's name.
const TARGET: &str = "api-checks";

/// The checks, and warnings about what could not be fetched.
pub async fn scan(
    context: &Context,
    task: &ScanTask,
    stream: &Stream,
    raw: &RawSink,
) -> anyhow::Result<(Vec<Check>, Vec<String>)> {
    // Parsed twice, so that other scans can use the engine while this one waits for the API server.
    let asked = task.clone();
    let needs =
        with_parsed(&task.content_name, stream, move |it| with_plan(it, &asked, |plan| Ok(Needs::of(plan))));
    let fetched = needs.await?.fetch(context.api_for_content()).await;

    let (asked, system) = (task.clone(), System::of_files(fetched.files));
    // An abandoned evaluation would keep every other scan from the engine.
    let stop = StopOnDrop::default();
    let stopped = stop.flag();
    let evaluated = with_parsed(&task.content_name, stream, move |content| {
        with_plan(content, &asked, |plan| evaluate_until(plan, &system, TARGET, &asked, &stopped))
    });
    let evaluated = evaluated.await?;
    raw.put(context, TARGET, evaluated.raw.into()).await;
    Ok((evaluated.checks, fetched.warnings.into_iter().collect()))
}
