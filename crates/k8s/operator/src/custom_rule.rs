//! CustomRules: says whether each compiles.

use std::sync::Arc;

use kube::runtime::controller::Action;
use stanchion_bundle::cel;
use stanchion_crds::{CustomRule, CustomRulePhase, CustomRuleStatus, ScanType, ScannerType};

use crate::context::{Context, now};
use crate::objects;

pub async fn reconcile(context: Arc<Context>, mut rule: CustomRule) -> anyhow::Result<Action> {
    let fault = fault(&rule);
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

/// Why it cannot be used.
pub fn fault(CustomRule { spec, metadata, .. }: &CustomRule) -> Option<String> {
    if spec.scanner_type == Some(ScannerType::Scap)
        || ScanType::parse(&spec.check_type) == Some(ScanType::Node)
    {
        return Some("a CustomRule must have scannerType CEL and checkType Platform".into());
    }
    cel::runnable(spec, metadata)
        .map_err(|error| error.to_string())
        .and_then(|rule| cel::validate(&rule).map_err(|error| error.to_string()))
        .err()
}
