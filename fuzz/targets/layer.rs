#![no_main]
stanchion_fuzz::target!(stanchion_image::fuzz::layer);
