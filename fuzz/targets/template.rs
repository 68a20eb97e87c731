#![no_main]
stanchion_fuzz::target!(stanchion_catalog::fuzz::template);
