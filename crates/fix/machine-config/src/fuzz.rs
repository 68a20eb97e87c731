//! Fuzz targets; see docs/reference/fuzzing.md. Each returns whether its input was parsed.

use crate::ignition::Ignition;
use crate::{Abilities, Config, MachineConfigSpec, disruption, unsupported};

/// Parses a list of MachineConfig specs, and asserts that each has only plain paths and survives rendering.
pub fn ignition(bytes: &[u8]) -> bool {
    let Ok(specs) = serde_json::from_slice::<Vec<MachineConfigSpec>>(bytes) else { return false };
    let (mut merged, mut last) = (Ignition::default(), Config::default());
    for spec in specs {
        let Ok(config) = Config::parse(&spec) else { return false };
        for path in config.files.keys() {
            assert!(
                path.starts_with('/') && path.split('/').skip(1).all(|name| !["", ".", ".."].contains(&name))
            );
        }
        let (read, mut alone) = (Ignition::read(&spec.config).expect("what was parsed"), Ignition::default());
        alone.merge(read.clone());
        assert_eq!(
            Config::parse(&MachineConfigSpec { config: alone.into_json(), ..spec }).as_ref(),
            Ok(&config)
        );
        merged.merge(read);
        drop((unsupported(&config, &Abilities::default()), disruption(&last, &config)));
        last = config;
    }
    Ignition::read(&merged.into_json()).and_then(Ignition::decode).is_ok()
}

#[test]
#[ignore = "needs python3"]
fn the_seeds_get_past_the_parser() {
    stanchion_testkit::replay("ignition", ignition);
}
