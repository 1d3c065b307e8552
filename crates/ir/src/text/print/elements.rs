//! Writing tensor data.

use std::sync::Arc;

use litesmith_tensor::{DType, Tensor};

use super::Printer;
use crate::{Elements, Result, Type, TypeKind};

/// More elements than this are written in hexadecimal.
const MAX_SPELLED_ELEMENTS: usize = 100;

impl Printer<'_> {
    pub(super) fn elements(&mut self, elements: &Arc<Elements>) -> &mut Self {
        let Elements { ty, tensor, resource } = &**elements;
        let is_elided = self.options.elide_above.is_some_and(|most| tensor.len() > most);
        if is_elided && tensor.stored_splat().is_none() {
            self.text("dense_resource<__elided__>");
        } else if let Some(resource) = resource {
            self.resources.push(elements.clone());
            self.text("dense_resource<").name(&resource.name).text(">");
        } else {
            self.text("dense<").or_fail(|p| p.literal(tensor, ty.element())).text(">");
        }
        self.text(" : ").ty(*ty)
    }

    pub(super) fn dense_array(&mut self, Elements { ty, tensor, .. }: &Elements) -> &mut Self {
        self.text("array<").ty(*ty).text(if tensor.is_empty() { "" } else { ": " });
        let values = |p: &mut Self| {
            let size = tensor.dtype().size().max(1);
            p.separated(tensor.blob()?.chunks(size), |p, bytes| p.element(bytes, *ty, tensor.dtype()));
            Ok(())
        };
        self.or_fail(values).text(">")
    }

    pub(super) fn resource_section(&mut self) {
        let all = std::mem::take(&mut self.resources);
        let mut named: Vec<_> =
            all.iter().filter_map(|elements| Some((elements.resource.as_ref()?, &elements.tensor))).collect();
        let mut seen = rustc_hash::FxHashSet::default();
        named.retain(|(resource, _)| seen.insert(&resource.name));
        for (index, (resource, tensor)) in named.iter().enumerate() {
            self.text(if index == 0 { "\n{-#\n  dialect_resources: {\n    builtin: {" } else { "," });
            self.text("\n      ").name(&resource.name).text(": ").or_fail(|p| {
                p.hex_string(&[&resource.alignment.to_le_bytes(), &tensor.blob()?[..]].concat());
                Ok(())
            });
        }
        if !named.is_empty() {
            self.text("\n    }\n  }\n#-}\n");
        }
    }

    fn or_fail(&mut self, write: impl FnOnce(&mut Self) -> Result<()>) -> &mut Self {
        if let Err(error) = write(self) {
            self.failure = Some(error);
        }
        self
    }

    fn literal(&mut self, tensor: &Tensor, ty: Type) -> Result<()> {
        let (dtype, size) = (tensor.dtype(), tensor.dtype().size());
        if tensor.is_empty() {
            return Ok(());
        }
        if dtype == DType::Str {
            let strings = tensor.strings()?;
            let is_splat = strings.iter().all(|string| *string == strings[0]);
            self.rows(if is_splat { &[] } else { tensor.shape() }, &mut |p, index| {
                _ = p.string(&strings[index])
            });
            return Ok(());
        }
        let dense = tensor.stored_splat().map_or_else(|| tensor.forced(), Ok)?;
        let shown = dense.uniform_element().unwrap_or(dense);
        let bytes = shown.blob()?;
        match *ty.kind() {
            // Versions of MLIR disagree on the bytes of booleans.
            _ if shown.len() <= MAX_SPELLED_ELEMENTS || dtype == DType::Bool => {
                self.rows(shown.shape(), &mut |p, index| {
                    _ = p.element(&bytes[index * size..][..size], ty, dtype)
                });
            }
            TypeKind::Integer { bits: bits @ ..8, .. } => {
                self.hex_string(&bytes.iter().map(|byte| byte & ((1 << bits) - 1)).collect::<Vec<_>>());
            }
            _ => _ = self.hex_string(&bytes),
        }
        Ok(())
    }

    /// Writes each element of a shape that has some by its index, inside nested brackets.
    fn rows(&mut self, shape: &[usize], element: &mut dyn FnMut(&mut Self, usize)) {
        let spans: Vec<usize> = (0..shape.len()).map(|axis| shape[axis..].iter().product()).collect();
        let boundaries = |index: usize| spans.iter().filter(|&&span| index.is_multiple_of(span)).count();
        for index in 0..shape.iter().product() {
            self.text(if index == 0 { "" } else { ", " }).text("[".repeat(boundaries(index)));
            element(self, index);
            self.text("]".repeat(boundaries(index + 1)));
        }
    }

    fn element(&mut self, bytes: &[u8], ty: Type, dtype: DType) -> &mut Self {
        if let TypeKind::Complex(part) = *ty.kind() {
            let (real, imaginary) = bytes.split_at(bytes.len() / 2);
            return self
                .text("(")
                .element(real, part, dtype)
                .text(",")
                .element(imaginary, part, dtype)
                .text(")");
        }
        let bits = bytes.iter().rev().fold(0u64, |bits, &byte| bits << 8 | u64::from(byte));
        let spare = 64 - 8 * bytes.len().min(8);
        match *ty.kind() {
            TypeKind::Float(kind) => self.text(kind.spell(bits)),
            _ if dtype == DType::Bool => self.text(bits != 0),
            _ if dtype.is_unsigned_integer() => self.text(bits),
            _ => self.text((bits << spare) as i64 >> spare),
        }
    }
}
