#![no_main]
stanchion_fuzz::target!(stanchion_machine_config::fuzz::ignition);
