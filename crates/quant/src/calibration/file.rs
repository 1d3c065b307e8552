//! Statistics as a file: a safetensors archive whose arrays are named by position in the model.

use std::collections::HashMap;

use litesmith_ir::{Error, Module, Result, ensure, error};
use litesmith_kernels::statistics::{BINS, Channels};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use super::observe::{activations, layers};
use super::{Activation, Inputs, Statistics};
use crate::layer::channel_count;

/// The one key of the archive's metadata. Its value is the version, the model's fingerprint and the sample count.
const KEY: &str = "litesmith.statistics";
const VERSION: &str = "2";
/// Has the same layout, but belongs to a graph whose half floats and 8-bit weights were not widened.
const UNWIDENED_VERSION: &str = "1";

/// The version, the fingerprint and the sample count.
fn header_fields(bytes: &[u8]) -> Option<Vec<String>> {
    let (_, header) = SafeTensors::read_metadata(bytes).ok()?;
    Some(header.metadata().as_ref()?.get(KEY)?.split(' ').map(str::to_owned).collect())
}

/// Tells models apart by their ops, their shapes and the start of each constant.
fn fingerprint(module: &Module) -> Result<String> {
    let mut sum = 0;
    for op in module.all_ops() {
        sum = crc32c::crc32c_append(sum, module.def(op).name.as_bytes());
        for &result in module.results(op) {
            sum = crc32c::crc32c_append(sum, module.ty(result).describe().as_bytes());
            if let Some(data) = module.constant(result).filter(|data| data.dtype().size() > 0) {
                // The last bits of folded weights may differ between processors, so only the high ones count.
                let (bytes, size) =
                    (data.stored_splat().as_ref().unwrap_or(data).blob()?, data.dtype().size());
                sum = crc32c::crc32c_append(
                    sum,
                    &bytes.chunks(size).take(256).map(|element| element[size - 1]).collect::<Vec<_>>(),
                );
            }
        }
    }
    Ok(format!("{sum:08x}"))
}

impl Statistics {
    /// The file for these statistics of `module`.
    pub fn to_bytes(&self, module: &Module) -> Result<Vec<u8>> {
        let mut arrays: Vec<(String, Vec<f32>)> = Vec::new();
        for (index, value) in activations(module).iter().enumerate() {
            let Some(Activation { channels, count, histogram, has_extremes }) = self.activations.get(value)
            else {
                continue;
            };
            let head = [*count as f32, f32::from(*has_extremes)];
            arrays.push((
                format!("value.{index}"),
                [&head[..], &channels.min, &channels.max, &channels.sums, &channels.squares].concat(),
            ));
            arrays.push((
                format!("histogram.{index}"),
                histogram.iter().flat_map(|&(bin, count)| [bin.into(), count]).collect(),
            ));
        }
        for (index, layer) in layers(module).iter().enumerate() {
            let Some(Inputs { count, sums, products }) = self.inputs.get(&layer.op) else { continue };
            arrays.push((format!("layer.{index}"), [&[*count as f32][..], sums, products].concat()));
        }
        let view = |values| {
            TensorView::new(Dtype::F32, vec![Vec::len(values)], bytemuck::cast_slice::<f32, u8>(values))
        };
        let views: Result<Vec<_>, _> =
            arrays.iter().map(|(name, values)| view(values).map(|view| (name, view))).collect();
        let about =
            HashMap::from([(KEY.into(), format!("{VERSION} {} {}", fingerprint(module)?, self.samples))]);
        views.and_then(|views| safetensors::serialize(views, Some(about))).map_err(|fault| error!("{fault}"))
    }

    /// Whether the file is for a model as it is before `tfl-widen-to-float32`.
    pub fn predates_widening(bytes: &[u8]) -> bool {
        header_fields(bytes).is_some_and(|fields| fields[0] == UNWIDENED_VERSION)
    }

    /// Takes in a file that was made for `module`.
    pub fn add_bytes(&mut self, module: &Module, bytes: &[u8]) -> Result<()> {
        let foreign =
            || error!("it is not a whole file of statistics").help("`litesmith calibrate` writes one");
        let about = header_fields(bytes).ok_or_else(foreign)?;
        ensure!(
            [VERSION, UNWIDENED_VERSION].contains(&about[0].as_str()),
            "it has version {}, but this litesmith reads version {VERSION}",
            about[0]
        );
        let [_, model, samples] = &about[..] else { return Err(foreign()) };
        if *model != fingerprint(module)? {
            return Err(error!("it holds the statistics of another model")
                .help("calibrate this model, with the options and the litesmith that convert it"));
        }
        self.samples += samples.parse::<u32>().map_err(|_| foreign())? as usize;
        let archive = SafeTensors::deserialize(bytes).map_err(|_| foreign())?;
        let array = |name: String| {
            archive.tensor(&name).ok().map(|view| bytemuck::pod_collect_to_vec::<u8, f32>(view.data()))
        };
        for (index, value) in activations(module).into_iter().enumerate() {
            let Some((totals, bins)) =
                array(format!("value.{index}")).zip(array(format!("histogram.{index}")))
            else {
                continue;
            };
            let activation = read_activation(&totals, &bins)
                .filter(|own| [Some(1), channel_count(module, value)].contains(&Some(own.len())));
            self.activations.entry(value).or_default().add(&activation.ok_or_else(damaged)?);
        }
        for (index, layer) in layers(module).iter().enumerate() {
            let Some(values) = array(format!("layer.{index}")) else { continue };
            let totals = self.inputs.entry(layer.op).or_insert_with(|| Inputs::new(layer));
            if values.len() != 1 + totals.sums.len() + totals.products.len() {
                return Err(damaged());
            }
            let (sums, products) = values[1..].split_at(totals.sums.len());
            totals.add(&Inputs { count: values[0].into(), sums: sums.into(), products: products.into() });
        }
        Ok(())
    }
}

fn damaged() -> Error {
    error!("its contents are damaged")
}

fn read_activation(totals: &[f32], bins: &[f32]) -> Option<Activation> {
    let (&[count, has_extremes], rest) = totals.split_first_chunk()?;
    let sound = count >= 1.0
        && !rest.is_empty()
        && rest.len().is_multiple_of(4)
        && totals.iter().chain(bins).all(|x| x.is_finite());
    let parts: Vec<Vec<f32>> = sound.then(|| rest.chunks(rest.len() / 4).map(Vec::from).collect())?;
    let [min, max, sums, squares] = parts.try_into().ok()?;
    let histogram: Vec<_> =
        bins.as_chunks().0.iter().map(|&[bin, count]| ((bin as u16).min(BINS as u16 - 1), count)).collect();
    Some(Activation {
        channels: Channels { min, max, sums, squares },
        count: count.into(),
        histogram,
        has_extremes: has_extremes != 0.0,
    })
}
