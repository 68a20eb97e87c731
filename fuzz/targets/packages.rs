#![no_main]
stanchion_fuzz::target!(stanchion_probes::fuzz::packages);
