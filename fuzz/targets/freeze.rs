#![no_main]
stanchion_fuzz::target!(stanchion_policy::fuzz::freeze);
