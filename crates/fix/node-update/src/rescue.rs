//! The program that the rescue unit runs. It rolls an update back if the agent does not return after a reboot.

use std::path::Path;
use std::time::Duration;

use crate::host::Settings;
use crate::rescue_unit::{self, SETTINGS};
use crate::root::Root;
use crate::store::{HOME, Phase, Store};
use crate::updater::Updater;

#[derive(Debug, thiserror::Error)]
#[error(transparent)]
pub struct RescueError(anyhow::Error);

/// Drives the update in the node's journal until it is over. Without an operator the node never counts as
/// healthy, so this rolls the update back unless the agent finishes it first.
pub fn rescue(folder: &Path) -> Result<(), RescueError> {
    run_until_update_ends(folder).map_err(RescueError)
}

fn run_until_update_ends(folder: &Path) -> anyhow::Result<()> {
    let root = Root::open(folder)?;
    let (_, bytes) = root.read(&root.resolve(&format!("{HOME}/{SETTINGS}"))?)?;
    if bytes.is_empty() {
        return Ok(());
    }
    let settings: Settings = serde_json::from_slice(&bytes)?;
    // Wait longer than the agent, which starts later and can give a more precise reason.
    let health_timeout = settings.health_timeout * 3 / 2;
    let mut updater = Updater::new(Settings { root: folder.into(), health_timeout, ..settings })?;
    loop {
        let store = Store::open(&root)?;
        let is_over = match store.load()?.change.map(|change| change.phase) {
            None => true,
            // Only the agent can tell whether the old config is healthy.
            Some(Phase::Rechecking { boot_to_leave, .. }) => boot_to_leave != Some(updater.boot_id()?),
            Some(_) => false,
        };
        if is_over {
            // The agent may never return to do this, for example after an uninstall.
            return rescue_unit::remove(&store);
        }
        drop(store);
        if updater.step(None, None).wants_reboot {
            updater.reboot();
        }
        std::thread::sleep(Duration::from_secs(1));
    }
}
