#![no_main]
stanchion_fuzz::target!(stanchion_rules::fuzz::rules);
