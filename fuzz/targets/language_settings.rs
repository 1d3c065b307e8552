#![no_main]

litesmith_fuzz::target!(language_settings);
