//! Matrix and dot products.

use super::{Builtin, Call};
use crate::Result;
use crate::ir::{Element, MatrixUnit, Opcode, Product};
use crate::llvm::Reader;
use crate::llvm::body::Local;

/// Takes the name with its mangling, which cannot be told from the name's own types.
pub fn find(name: &str) -> Option<Builtin> {
    let Some((family @ ("wmma" | "mfma"), rest)) = name.split_once('.') else { return dot(name) };
    let (_accumulator, rest) = rest.split_once('.')?;
    let (m, rest) = rest.split_once('x')?;
    let (n, rest) = rest.split_once('x')?;
    let (k, elements) = rest.split_at(rest.find(|letter: char| !letter.is_ascii_digit())?);
    let mut elements = elements.trim_start_matches('.').split('.');
    let a = element(elements.next()?)?;
    let b = if matches!(a, Element::Fp8 | Element::Bf8) { element(elements.next()?)? } else { a };
    let size = |digits: &str, most: u8| digits.parse().ok().filter(|&size| size <= most);
    let (m, n, k) = (size(m, 32)?, size(n, 32)?, size(k, 128)?);
    let product = Product { m, n, k, a, b, ..Product::default() };
    Some(Builtin::new(if family == "wmma" { wmma } else { mfma }).with(product))
}

fn element(name: &str) -> Option<Element> {
    Some(match name {
        "f16" => Element::F16,
        "bf16" => Element::Bf16,
        "f32" => Element::F32,
        "f64" => Element::F64,
        "xf32" => Element::Xf32,
        "i8" | "iu8" => Element::I8,
        "iu4" => Element::I4,
        "fp8" => Element::Fp8,
        "bf8" => Element::Bf8,
        _ => return None,
    })
}

fn wmma(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let mut product: Product = call.immediate();
    let operands = match *call.arguments {
        [a, b, c] => [a, b, c],
        [a, b, c, high] => {
            product.high = reader.switch_setting(high)?;
            [a, b, c]
        }
        [signed_a, a, signed_b, b, c, clamp] => {
            product.unsigned_a = !reader.switch_setting(signed_a)?;
            product.unsigned_b = !reader.switch_setting(signed_b)?;
            product.clamp = reader.switch_setting(clamp)?;
            [a, b, c]
        }
        _ => return Err(call.wrong_count()),
    };
    // RDNA 3 gives each lane a whole row of A; RDNA 4 shares a row between lanes.
    let element_bits = match product.a {
        Element::I4 => 4,
        Element::I8 | Element::Fp8 | Element::Bf8 => 8,
        _ => 16,
    };
    let has_whole_rows = reader.type_of(operands[0]).bits() == u32::from(product.k) * element_bits;
    product.unit = if has_whole_rows { MatrixUnit::Rdna3 } else { MatrixUnit::Rdna4 };
    Ok(reader.emit_with(Opcode::MatrixMultiply, product, call.ty()?, &operands).into())
}

fn mfma(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let [a, b, c, cbsz, abid, blgp] = call.exactly()?;
    let product = Product {
        unit: MatrixUnit::Cdna,
        cbsz: reader.setting(cbsz, 3)? as u8,
        abid: reader.setting(abid, 4)? as u8,
        blgp: reader.setting(blgp, 3)? as u8,
        ..call.immediate()
    };
    Ok(reader.emit_with(Opcode::MatrixMultiply, product, call.ty()?, &[a, b, c]).into())
}

fn dot(name: &str) -> Option<Builtin> {
    let (k, a, b) = match name {
        "fdot2" | "fdot2.f16.f16" => (2, Element::F16, Element::F16),
        "fdot2.bf16.bf16" | "fdot2.f32.bf16" | "fdot2c.f32.bf16" => {
            (2, Element::Bf16, Element::Bf16)
        }
        "sdot2" | "udot2" => (2, Element::I16, Element::I16),
        "sdot4" | "udot4" | "sudot4" => (4, Element::I8, Element::I8),
        "sdot8" | "udot8" | "sudot8" => (8, Element::I4, Element::I4),
        _ => {
            let (a, b) = name.strip_prefix("dot4.f32.")?.split_once('.')?;
            (4, element(a)?, element(b)?)
        }
    };
    let unsigned = name.starts_with('u');
    let product =
        Product { k, a, b, unsigned_a: unsigned, unsigned_b: unsigned, ..Product::default() };
    Some(Builtin::new(dot_product).with(product))
}

fn dot_product(reader: &mut Reader<'_>, call: &Call<'_>) -> Result<Local> {
    let mut product: Product = call.immediate();
    let (operands, clamp) = match *call.arguments {
        [a, b, c] => ([a, b, c], None),
        [a, b, c, clamp] => ([a, b, c], Some(clamp)),
        [signed_a, a, signed_b, b, c, clamp] => {
            product.unsigned_a = !reader.switch_setting(signed_a)?;
            product.unsigned_b = !reader.switch_setting(signed_b)?;
            ([a, b, c], Some(clamp))
        }
        _ => return Err(call.wrong_count()),
    };
    product.clamp = clamp.map_or(Ok(false), |clamp| reader.switch_setting(clamp))?;
    Ok(reader.emit_with(Opcode::Dot, product, call.ty()?, &operands).into())
}
