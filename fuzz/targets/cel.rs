#![no_main]
stanchion_fuzz::target!(stanchion_cel::fuzz::cel);
