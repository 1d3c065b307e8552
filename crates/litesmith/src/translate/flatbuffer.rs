//! Between MLIR and .tflite, with the flags of `flatbuffer_translate`.

use litesmith_ir::{Result, ensure};
use litesmith_tfl::{ReadOptions, WriteOptions};

use super::flags::{switch, valued};
use super::{Job, Translation};

pub static EXPORT: Translation = Translation {
    flag: switch("mlir-to-tflite-flatbuffer", "Write tfl ops as a .tflite file, as they are"),
    options: &[
        switch("use-buffer-offset", "Store weights outside the flatbuffer, as in a file past 2 GB"),
        switch("emit-builtin-tflite-ops", "Accepted for scripts: builtins are always written"),
        switch("emit-custom-ops", "Accepted for scripts: `tfl.custom` is always written"),
        switch("emit-stablehlo-ops", "Accepted for scripts: `tfl.stablehlo_*` is always written"),
        switch("emit-select-tf-ops", "Refused: litesmith writes no Flex ops"),
        switch("strip-debug-info", "Name tensors after their ops, not after their layers"),
    ],
    run: export,
};

pub static IMPORT: Translation = Translation {
    flag: switch("tflite-flatbuffer-to-mlir", "Print a .tflite file as MLIR"),
    options: &[
        valued("input-arrays", "NAMES", "Make these tensors the inputs"),
        valued("output-arrays", "NAMES", "Make these tensors the outputs"),
        switch(
            "experimental-prune-unreachable-nodes-unconditionally",
            "Drop the ops that the outputs do not need",
        ),
        switch("use-external-constant", "Leave out the data of constants"),
    ],
    run: import,
};

fn export(job: &Job) -> Result<()> {
    ensure!(
        !job.flags.has("emit-select-tf-ops"),
        "litesmith writes no Flex ops; `convert` lowers them to builtins"
    );
    let mut module = job.parse()?;
    litesmith_tf::passes::decode_tensor_protos(&mut module, &crate::registry::REGISTRY)?;
    for op in module.all_ops().into_iter().filter(|_| job.flags.has("strip-debug-info")) {
        module.set_location(op, litesmith_ir::Location::UNKNOWN);
    }
    let options = WriteOptions {
        buffer_offsets: job.flags.has("use-buffer-offset"),
        ..litesmith_devices::write_options(&module)
    };
    job.write(&|mut output| litesmith_tfl::write(&module, options.clone(), &mut output))
}

fn import(job: &Job) -> Result<()> {
    let options = ReadOptions {
        inputs: job.flags.list("input-arrays"),
        outputs: job.flags.list("output-arrays"),
        prune: job.flags.has("experimental-prune-unreachable-nodes-unconditionally"),
        external_constants: job.flags.has("use-external-constant"),
        declared_shapes: true,
    };
    job.print(&litesmith_tfl::read(job.input.clone(), &options).map_err(|error| error.context(job.name()))?)
}
