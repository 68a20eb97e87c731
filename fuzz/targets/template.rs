#![no_main]
stanchion_fuzz::target!(stanchion_bundle::fuzz::template);
