//! The values of options, as text.

use std::path::PathBuf;

use litesmith_devices::{Device, parse_release};
use litesmith_ir::OpDef;
use litesmith_lower::interface::PixelScale;
use litesmith_lower::stablehlo::NanHandling;
use litesmith_quant::{CustomOps, Marks, Range, WeightBits};
use litesmith_tensor::DType;
use litesmith_tfl::builtin::Release;
use os_str_bytes::{OsStrBytes, OsStringBytes};
use percent_encoding::{AsciiSet, CONTROLS, percent_decode_str, percent_encode};

use crate::options::{InputShape, Mode};
use crate::quantize::Threshold;
use crate::recipe::RecipeFile;
use crate::registry::REGISTRY;

pub(super) trait Value: Sized {
    /// What stands between the items of a list of these.
    const SEPARATOR: &str = ",";

    fn parse(text: &str) -> Option<Self>;

    fn print(&self) -> String;
}

/// For the types that have a text of their own.
macro_rules! by_display {
    ($($name:ty $(; $separator:literal)?),*) => {$(
        impl Value for $name {
            $(const SEPARATOR: &str = $separator;)?

            fn parse(text: &str) -> Option<Self> {
                text.parse().ok()
            }

            fn print(&self) -> String {
                self.to_string()
            }
        }
    )*};
}

by_display!(u32, u64, i64, usize, f32, f64, String, Mode, InputShape; ";");

/// For choices. A case is printed as the first of its words.
macro_rules! by_words {
    ($name:ty { $($word:literal => $case:expr),* $(,)? }) => {
        impl Value for $name {
            fn parse(text: &str) -> Option<Self> {
                [$(($word, $case)),*].into_iter().find(|(word, _)| word.eq_ignore_ascii_case(text)).map(|(_, case)| case)
            }

            fn print(&self) -> String {
                [$(($word, $case)),*].into_iter().find(|(_, case)| case == self).map_or("", |(word, _)| word).into()
            }
        }
    };
}

by_words!(bool { "true" => true, "false" => false, "1" => true, "0" => false });
by_words!(Device { "micro" => Self::Micro, "ethos-u" => Self::EthosU, "gpu" => Self::Gpu });
by_words!(NanHandling { "exact" => Self::Exact, "kernel" => Self::Kernel, "drop" => Self::Drop });
by_words!(WeightBits { "8" => Self::Eight, "4" => Self::Four });
by_words!(Marks { "None" => Self::Partial, "Static" => Self::Complete, "Strict" => Self::Complete });
by_words!(DType { "int8" => Self::I8, "float16" => Self::F16, "bfloat16" => Self::BF16 });

/// The types of inputs and of outputs.
impl Value for [Option<DType>; 2] {
    fn parse(text: &str) -> Option<Self> {
        let dtype =
            |name: &str| IO_TYPES.iter().find(|(own, _)| *own == name.trim()).map(|&(_, dtype)| dtype);
        let (inputs, outputs) = text.split_once(',')?;
        Some([dtype(inputs)?, dtype(outputs)?])
    }

    fn print(&self) -> String {
        self.map(|dtype| IO_TYPES.iter().find(|(_, own)| *own == dtype).map_or("", |(name, _)| name))
            .join(",")
    }
}

const IO_TYPES: [(&str, Option<DType>); 4] =
    [("float32", None), ("int8", Some(DType::I8)), ("uint8", Some(DType::U8)), ("int16", Some(DType::I16))];

impl<T: Value> Value for Option<T> {
    fn parse(text: &str) -> Option<Self> {
        if text.is_empty() { Some(None) } else { T::parse(text).map(Some) }
    }

    fn print(&self) -> String {
        self.as_ref().map(T::print).unwrap_or_default()
    }
}

impl<T: Value> Value for Vec<T> {
    fn parse(text: &str) -> Option<Self> {
        text.split(T::SEPARATOR).map(str::trim).filter(|item| !item.is_empty()).map(T::parse).collect()
    }

    fn print(&self) -> String {
        self.iter().map(T::print).collect::<Vec<_>>().join(T::SEPARATOR)
    }
}

/// What text cannot hold of a path, or would misread, is written as `%XX`.
const ESCAPED: &AsciiSet = &CONTROLS.add(b'|').add(b'%').add(b'"').add(b'\'').add(b'\\').add(b' ');

impl Value for PathBuf {
    const SEPARATOR: &str = "|";

    fn parse(text: &str) -> Option<Self> {
        Self::from_io_vec(percent_decode_str(text).collect())
    }

    fn print(&self) -> String {
        percent_encode(&self.to_io_bytes_lossy(), ESCAPED).to_string()
    }
}

impl Value for RecipeFile {
    fn parse(text: &str) -> Option<Self> {
        Some(Self::read(&PathBuf::parse(text)?))
    }

    fn print(&self) -> String {
        self.path.print()
    }
}

impl Value for Range {
    fn parse(text: &str) -> Option<Self> {
        let [min, max] = Vec::parse(text)?.try_into().ok()?;
        Some(Self { min, max })
    }

    fn print(&self) -> String {
        format!("{},{}", self.min, self.max)
    }
}

impl Value for PixelScale {
    fn parse(text: &str) -> Option<Self> {
        let (mean, std) = text.split_once('/')?;
        Some(Self { mean: Vec::parse(mean)?, std: Vec::parse(std)? })
    }

    fn print(&self) -> String {
        format!("{}/{}", self.mean.print(), self.std.print())
    }
}

impl Value for Release {
    fn parse(text: &str) -> Option<Self> {
        parse_release(text).ok()
    }

    fn print(&self) -> String {
        format!("{}.{}", self.0, self.1)
    }
}

impl Value for Threshold {
    fn parse(text: &str) -> Option<Self> {
        match text {
            "" => Some(Self::Ruin),
            "none" => Some(Self::None),
            _ => f64::parse(text).map(Self::Budget),
        }
    }

    fn print(&self) -> String {
        match self {
            Self::Ruin => String::new(),
            Self::None => "none".into(),
            Self::Budget(decibels) => decibels.print(),
        }
    }
}

impl Value for &'static OpDef {
    fn parse(text: &str) -> Option<Self> {
        REGISTRY.op(text)
    }

    fn print(&self) -> String {
        self.name.into()
    }
}

/// As in `NAME=1-3,OTHER=2`.
impl<T: Value> Value for CustomOps<T> {
    fn parse(text: &str) -> Option<Self> {
        let entry = |entry: &String| {
            let (name, value) = entry.split_once('=')?;
            Some((name.to_owned(), T::parse(&value.replace('-', ","))?))
        };
        Vec::<String>::parse(text)?.iter().map(entry).collect::<Option<_>>().map(Self)
    }

    fn print(&self) -> String {
        let entry = |(name, value): &(String, T)| format!("{name}={}", value.print().replace(',', "-"));
        self.0.iter().map(entry).collect::<Vec<_>>().print()
    }
}
