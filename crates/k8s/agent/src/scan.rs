//! The scan itself, in the child process.

use anyhow::Context;
use stanchion_bundle::Evaluated;
use stanchion_crds::node_files::{FileAnswers, SurveyTask};
use stanchion_crds::protocol::ScanTask;
use stanchion_probes::System;
use stanchion_results::Stream;
use stanchion_scap::Content;

use crate::{Node, sshd};

pub fn scan(node: &Node, task: &ScanTask, stream: &Stream) -> anyhow::Result<Evaluated> {
    let content = Content::from_bytes(&task.content_name, stream.expand()?)?;
    stanchion_bundle::with_plan(&content, task, |plan| {
        let mut files = task.kubelet_config.clone().map(stanchion_sources::node_files).unwrap_or_default();
        if plan.stated_paths().contains(sshd::EFFECTIVE_CONFIG) {
            files.insert(
                sshd::EFFECTIVE_CONFIG.into(),
                sshd::effective_config(node).map_err(|error| format!("{error:#}")),
            );
        }
        let system = if node.live { System::node(&node.root) } else { System::root(&node.root) };
        let system = system.with_context(|| format!("cannot open the root {}", node.root.display()))?;
        let system = system.with_files(files).with_effective_settings(plan.stated_paths());
        stanchion_bundle::evaluate(plan, &system, &node.name, task)
    })
}

pub fn survey(node: &Node, task: &SurveyTask) -> anyhow::Result<FileAnswers> {
    let system =
        System::root(&node.root).with_context(|| format!("cannot open the root {}", node.root.display()))?;
    Ok(stanchion_bundle::survey(&system.probes(), &task.files))
}
