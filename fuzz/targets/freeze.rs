#![no_main]
stanchion_fuzz::target!(stanchion_guard::fuzz::freeze);
