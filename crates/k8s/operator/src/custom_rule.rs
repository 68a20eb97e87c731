//! The controller of CustomRules, which reports in each rule's status whether it compiles.

use std::sync::Arc;

use kube::runtime::controller::Action;
use stanchion_bundle::cel;
use stanchion_crds::{CustomRule, CustomRulePhase, CustomRuleStatus, ScanType, ScannerType};

use crate::context::{Context, now};
use crate::objects;

pub async fn reconcile(context: Arc<Context>, mut rule: CustomRule) -> anyhow::Result<Action> {
    let fault = validation_error(&rule);
    let mut status = CustomRuleStatus {
        phase: Some(if fault.is_some() { CustomRulePhase::Error } else { CustomRulePhase::Ready }),
        error_message: fault.unwrap_or_default(),
        observed_generation: rule.metadata.generation,
        ..rule.status
    };
    if status != rule.status {
        status.last_validation_time = Some(now());
        objects::set_status(&context.api(), &mut rule, status).await?;
    }
    Ok(Action::await_change())
}

/// Says why the rule cannot be used, or returns `None` if it can.
pub fn validation_error(CustomRule { spec, metadata, .. }: &CustomRule) -> Option<String> {
    if spec.scanner_type == Some(ScannerType::Scap)
        || ScanType::parse(&spec.check_type) == Some(ScanType::Node)
    {
        return Some("a CustomRule must have scannerType CEL and checkType Platform".into());
    }
    match cel::runnable(spec, metadata) {
        Ok(rule) => cel::validate(&rule).err().map(|error| error.to_string()),
        Err(error) => Some(error.to_string()),
    }
}
