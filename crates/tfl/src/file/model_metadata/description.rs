//! What task libraries read of the model metadata: how to fill the inputs, and the labels of the outputs.

use litesmith_ir::flatbuffer::Table;
use litesmith_ir::{Attr, Attrs, Module, Result, ensure};

use super::slots::*;
use super::{MODEL_METADATA, dictionary};
use crate::file::write::builder::{Builder, Field, Offset};
use crate::file::{ASSOCIATED_FILES, METADATA};

const LABEL_FILE: &str = "labels.txt";
/// Tables can be shared, so a small damaged buffer could describe any number of tensors.
const MAX_TENSORS: usize = 1 << 10;

/// The names by which readers find a detector's outputs. They want the first three in a group.
pub const DETECTOR_OUTPUTS: [&str; 4] = ["location", "category", "score", "number of detections"];

#[derive(Clone, Debug, Default)]
pub struct Description {
    pub name: String,
    pub inputs: Vec<TensorDescription>,
    pub outputs: Vec<TensorDescription>,
}

#[derive(Clone, Debug, Default)]
pub struct TensorDescription {
    pub name: String,
    pub content: Content,
    /// The means and the standard deviations that turn pixels into its real values.
    pub normalization: Option<(Vec<f32>, Vec<f32>)>,
    /// The least and the greatest stored values. They are written, and not read.
    pub bounds: Option<(Vec<f32>, Vec<f32>)>,
    /// Those of the last axis, or of the values of a detector's categories.
    pub labels: Vec<String>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Content {
    #[default]
    Features,
    Image {
        is_gray: bool,
    },
    Audio {
        sample_rate: u32,
        channels: u32,
    },
    /// Each as top, left, bottom and right, in parts of the image's size.
    Boxes,
}

impl Description {
    /// `None` if the module has no model metadata.
    pub fn of(module: &Module) -> Result<Option<Self>> {
        let (entries, files) = (dictionary(module, METADATA), dictionary(module, ASSOCIATED_FILES));
        let Some(metadata) = entries.get(MODEL_METADATA).and_then(Attr::as_bytes) else { return Ok(None) };
        ensure!(metadata.get(4..8) == Some(IDENTIFIER.as_bytes()), "its format is not known");
        let root = Table::root(metadata)?;
        let first = root.tables(model::SUBGRAPHS)?.first().copied().unwrap_or(Table::EMPTY);
        let side = |slots: &SideSlots| {
            let tensors = first.tables(slots.tensors)?;
            ensure!(tensors.len() <= MAX_TENSORS, "it has too many entries");
            tensors.into_iter().map(|table| TensorDescription::read(table, &files)).collect()
        };
        Ok(Some(Self {
            name: root.text(model::NAME)?,
            inputs: side(&subgraph::INPUTS)?,
            outputs: side(&subgraph::OUTPUTS)?,
        }))
    }

    /// Replaces the module's model metadata and its files. All outputs that have labels have the same ones.
    pub fn write(&self, module: &mut Module) {
        let is_detector = self.outputs.iter().any(|output| output.content == Content::Boxes);
        let has_audio = self.inputs.iter().any(|input| matches!(input.content, Content::Audio { .. }));
        let mut builder = Builder::default();
        let inputs: Vec<Offset> = self.inputs.iter().map(|input| input.write(&mut builder, None)).collect();
        let outputs: Vec<Offset> = self
            .outputs
            .iter()
            .map(|output| output.write(&mut builder, output.content_axes(is_detector)))
            .collect();
        let groups = Vec::from_iter(is_detector.then(|| detector_group(&mut builder)));
        let fields = [
            (subgraph::INPUTS.tensors, builder.vector(&inputs)),
            (subgraph::OUTPUTS.tensors, builder.vector(&outputs)),
            (subgraph::OUTPUTS.groups, builder.optional_vector(&groups)),
        ];
        let first = builder.table(&fields);
        // The release of the schema that added the newest thing in use.
        let parser = match (has_audio, is_detector) {
            (true, _) => "1.3.0",
            (_, true) => "1.2.0",
            _ => "1.0.0",
        };
        let fields = [
            (model::NAME, builder.text(&self.name)),
            (model::SUBGRAPHS, builder.vector(&[first])),
            (model::MIN_PARSER_VERSION, builder.text(parser)),
        ];
        let root = builder.table(&fields);

        let metadata = Attr::Str(builder.finish(root, IDENTIFIER).into());
        let labels = self.outputs.iter().map(|output| &output.labels).find(|labels| !labels.is_empty());
        let mut files = Attrs::new();
        labels.inspect(|labels| files.set(LABEL_FILE, labels.join("\n") + "\n"));
        module.set_attr(module.root(), METADATA, dictionary(module, METADATA).with(MODEL_METADATA, metadata));
        module.set_attr(module.root(), ASSOCIATED_FILES, files);
    }
}

fn detector_group(builder: &mut Builder) -> Offset {
    let text =
        |name: &&str| if let Field::Pointer(offset) = builder.text(name) { Some(offset) } else { None };
    let names: Vec<Offset> = DETECTOR_OUTPUTS[..3].iter().filter_map(text).collect();
    let fields =
        [(group::NAME, builder.text("detection_result")), (group::TENSOR_NAMES, builder.vector(&names))];
    builder.table(&fields)
}

pub(super) fn normalization_unit(builder: &mut Builder, mean: &[f32], std: &[f32]) -> Offset {
    let fields = [(normalization::MEAN, builder.vector(mean)), (normalization::STD, builder.vector(std))];
    let options = builder.child(&fields);
    builder.table(&[
        (process_unit::KIND, Field::Byte(process_unit::NORMALIZATION)),
        (process_unit::OPTIONS, options),
    ])
}

impl TensorDescription {
    fn read(table: Table, files: &Attrs) -> Result<Self> {
        let mut this = Self { name: table.text(tensor::NAME)?, ..Self::default() };
        let described = table.table(tensor::CONTENT)?.unwrap_or(Table::EMPTY);
        let properties = described.table(content::PROPERTIES)?.unwrap_or(Table::EMPTY);
        this.content = match described.get(content::KIND)? {
            content::IMAGE => {
                Content::Image { is_gray: properties.get::<u8>(image::COLOR_SPACE)? == image::GRAYSCALE }
            }
            content::BOXES => Content::Boxes,
            content::AUDIO => Content::Audio {
                sample_rate: properties.get(audio::SAMPLE_RATE)?,
                channels: properties.get(audio::CHANNELS)?,
            },
            _ => Content::Features,
        };
        let is_normalization = |unit: &Table| {
            unit.get(process_unit::KIND).is_ok_and(|kind: u8| kind == process_unit::NORMALIZATION)
        };
        if let Some(unit) = table.tables(tensor::PROCESS_UNITS)?.into_iter().find(is_normalization) {
            let options = unit.table(process_unit::OPTIONS)?.unwrap_or(Table::EMPTY);
            this.normalization =
                Some((options.vector(normalization::MEAN)?, options.vector(normalization::STD)?));
        }
        // Further files of labels are translations.
        let has_labels =
            |own: &Table| matches!(own.get(file::KIND), Ok(file::AXIS_LABELS | file::VALUE_LABELS));
        if let Some(labels) = table.tables(tensor::FILES)?.into_iter().find(has_labels) {
            let text =
                files.get(&labels.text(file::NAME)?).and_then(Attr::as_bytes).cloned().unwrap_or_default();
            this.labels = String::from_utf8_lossy(&text).lines().map(str::to_owned).collect();
        }
        Ok(this)
    }

    /// The first and the last of an output's axes that one item spans, where readers ask for them.
    fn content_axes(&self, is_detector: bool) -> Option<[i32; 2]> {
        match self.content {
            Content::Image { .. } => Some([1, 2]),
            _ => (is_detector && DETECTOR_OUTPUTS[..3].contains(&self.name.as_str())).then_some([2, 2]),
        }
    }

    fn write(&self, builder: &mut Builder, axes: Option<[i32; 2]>) -> Offset {
        let (kind, properties) = match self.content {
            Content::Features => (content::FEATURES, Vec::new()),
            Content::Image { is_gray } => (
                content::IMAGE,
                vec![(image::COLOR_SPACE, Field::Byte(if is_gray { image::GRAYSCALE } else { image::RGB }))],
            ),
            Content::Audio { sample_rate, channels } => (
                content::AUDIO,
                vec![
                    (audio::SAMPLE_RATE, Field::Int(sample_rate as i32)),
                    (audio::CHANNELS, Field::Int(channels as i32)),
                ],
            ),
            Content::Boxes => {
                // Where left, top, right and bottom are.
                let places = builder.vector(&[1u32, 0, 3, 2]);
                (content::BOXES, vec![(boxes::INDEX, places), (boxes::KIND, Field::Byte(boxes::BOUNDARIES))])
            }
        };
        let range = axes.map(|[first, last]| {
            builder.child(&[(range::MIN, Field::Int(first)), (range::MAX, Field::Int(last))])
        });
        let described = [
            (content::KIND, Field::Byte(kind)),
            (content::PROPERTIES, builder.child(&properties)),
            (content::RANGE, range.unwrap_or(Field::Absent)),
        ];
        let units = Vec::from_iter(
            self.normalization.iter().map(|(mean, std)| normalization_unit(builder, mean, std)),
        );
        let stats = self.bounds.as_ref().map(|(min, max)| {
            let fields = [(stats::MIN, builder.vector(min)), (stats::MAX, builder.vector(max))];
            builder.child(&fields)
        });
        let files = Vec::from_iter((!self.labels.is_empty()).then(|| {
            let is_category = axes.is_some() && self.name == DETECTOR_OUTPUTS[1];
            let kind = if is_category { file::VALUE_LABELS } else { file::AXIS_LABELS };
            let name = builder.text(LABEL_FILE);
            builder.table(&[(file::NAME, name), (file::KIND, Field::Byte(kind))])
        }));
        let fields = [
            (tensor::NAME, builder.text(&self.name)),
            (tensor::CONTENT, builder.child(&described)),
            (tensor::PROCESS_UNITS, builder.optional_vector(&units)),
            (tensor::STATS, stats.unwrap_or(Field::Absent)),
            (tensor::FILES, builder.optional_vector(&files)),
        ];
        builder.table(&fields)
    }
}
