use super::format::ByteFormat;
use super::*;
use crate::ir::Element;
use Opcode::*;

fn run(opcode: Opcode, flags: Flags, types: [Type; 2], operands: [u128; 3]) -> Option<u128> {
    let [operand, result] = types;
    Operation { opcode, immediate: 0, flags, operand, result, mode: Mode::default() }
        .evaluate(operands)
}

#[test]
fn bytes_agree_with_native_arithmetic() {
    for (x, y) in (0..=255u8).flat_map(|x| (0..=255u8).step_by(3).map(move |y| (x, y))) {
        let (sx, sy) = (x as i8, y as i8);
        let cases = [
            (Iadd, Flags::NSW, sx.checked_add(sy).map(|sum| sum as u8)),
            (Imul, Flags::NUW, x.checked_mul(y)),
            (Smulhi, Flags::NONE, Some(((i16::from(sx) * i16::from(sy)) >> 8) as u8)),
            (Sdiv, Flags::NONE, sx.checked_div(sy).map(|quotient| quotient as u8)),
            (Srem, Flags::NONE, sx.checked_rem(sy).map(|rest| rest as u8)),
            (SsubSat, Flags::NONE, Some(sx.saturating_sub(sy) as u8)),
            (Sshr, Flags::NONE, sx.checked_shr(y.into()).map(|shifted| shifted as u8)),
            (Clz, Flags::NONE, Some(x.leading_zeros() as u8)),
        ];
        for (opcode, flags, expected) in cases {
            let result = run(opcode, flags, [Type::I8; 2], [x.into(), y.into(), 0]);
            assert_eq!(result, expected.map(u128::from), "{opcode:?} {x} {y}");
        }
    }
}

#[test]
fn the_widest_product_keeps_its_high_half() {
    let operands = [u128::MAX, u128::MAX, 0];
    assert_eq!(run(Umulhi, Flags::NONE, [Type::I128; 2], operands), Some(u128::MAX - 1));
    assert_eq!(run(Smulhi, Flags::NONE, [Type::I128; 2], operands), Some(0));
}

#[test]
fn conversions_round_once_and_know_their_range() {
    let convert = |opcode, from, to, bits| run(opcode, Flags::NONE, [from, to], [bits, 0, 0]);
    let just_over_a_tie = from_f64(Type::F64, 1.0 + 2f64.powi(-11)) + 1;
    assert_eq!(convert(Fdemote, Type::F64, Type::F16, just_over_a_tie), Some(0x3c01));
    let integer = (1 << 63) + (1 << 39) + 1;
    assert_eq!(convert(FcvtFromUint, Type::I64, Type::F32, integer), Some(0x5f00_0001));
    let float = |value| from_f64(Type::F32, value);
    assert_eq!(convert(FcvtToSint, Type::F32, Type::I8, float(-128.9)), Some(0x80));
    assert_eq!(convert(FcvtToSint, Type::F32, Type::I8, float(128.0)), None);
    assert_eq!(convert(FcvtToUintSat, Type::F32, Type::I8, float(300.0)), Some(255));
    assert_eq!(convert(FcvtToSintSat, Type::F32, Type::I8, float(f64::NAN)), Some(0));
}

#[test]
fn only_approximations_flush_by_default() {
    let of = |opcode, bits| run(opcode, Flags::NONE, [Type::F32; 2], [bits, 0, 0]);
    assert_eq!(of(Log2, 1), Some(from_f64(Type::F32, -149.0)));
    assert_eq!(of(Log2Approx, 1), Some(0xff80_0000));
}

#[test]
fn byte_floats_round_trip() {
    let greatest = [(Element::Fp8, [448.0, 240.0]), (Element::Bf8, [57344.0, 57344.0])];
    for (element, greatest) in greatest {
        for (unsigned_zero_byte_floats, greatest) in [false, true].into_iter().zip(greatest) {
            let mode = Mode { unsigned_zero_byte_floats, ..Mode::default() };
            let format = ByteFormat::new(element, mode);
            let values = (0..=255).map(|byte| (byte, format.decode(byte)));
            for (byte, value) in values.clone().filter(|(_, value)| !value.is_nan()) {
                assert_eq!(format.encode(value), byte);
            }
            let finite = values.map(|(_, value)| value).filter(|value| value.is_finite());
            assert_eq!(finite.fold(0.0, f64::max), greatest);
        }
    }
}
