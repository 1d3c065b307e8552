#![no_main]

litesmith_fuzz::target!(exported_program);
