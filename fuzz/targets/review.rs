#![no_main]
stanchion_fuzz::target!(stanchion_webhook::fuzz::review);
