#![no_main]

litesmith_fuzz::target!(keras_config);
