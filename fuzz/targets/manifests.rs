#![no_main]
stanchion_fuzz::target!(stanchion_checks::fuzz::manifests);
