#![no_main]

litesmith_fuzz::target!(litertlm);
