#![no_main]
stanchion_fuzz::target!(stanchion_machine::fuzz::ignition);
