use super::*;
use crate::Target;
use crate::isa::{Operand, sgpr};
use crate::target::PROCESSORS;

fn target(id: &str) -> Target {
    id.parse().unwrap()
}

fn arguments() -> Vec<Argument> {
    let argument =
        |name: &str, offset, size, kind| Argument { name: name.into(), offset, size, kind };
    vec![
        argument("out", 0, 8, ArgumentKind::GlobalBuffer),
        argument("n", 8, 4, ArgumentKind::Value),
        argument("a \"b\"\n: é", 12, 4, ArgumentKind::DynamicLds { align: 16 }),
        Hidden::GroupSizeY.argument(16),
    ]
}

/// A kernel that refers to a table, which points into a zeroed variable.
fn sample(target: &Target) -> ObjectWriter {
    let mut writer = ObjectWriter::default();
    let symbol = |number, name, exported| Symbol { number, name, exported };
    let reference = |offset, kind, symbol, addend| Reference { offset, kind, symbol, addend };
    let code = FunctionCode {
        bytes: vec![0; 16],
        references: vec![
            reference(4, ReferenceKind::RelativeLow, 1, 4),
            reference(8, ReferenceKind::RelativeHigh, 1, 8),
        ],
        locations: vec![(0, 1), (8, 2), (12, 3)],
        ..FunctionCode::default()
    };
    writer.add_function(symbol(0, "kernel", true), &code).unwrap();
    let references = &[reference(8, ReferenceKind::Absolute, 2, 5)];
    let table = Variable { size: 16, align: 128, mutable: false, initializer: &[7], references };
    writer.add_variable(symbol(1, "table", false), &table).unwrap();
    let zeros = Variable { size: 1 << 20, align: 16, mutable: true, ..Variable::default() };
    writer.add_variable(symbol(2, "zeros", true), &zeros).unwrap();
    let kernel = KernelInfo {
        resources: Resources { sgprs: 20, vgprs: 9, lds_bytes: 512, ..Resources::default() },
        inputs: [Input::KernargPointer, Input::WorkgroupIdX].into_iter().collect(),
        arguments: &arguments(),
        kernarg_size: 272,
        kernarg_align: 8,
        max_workgroup_size: 256,
        required_workgroup_size: Some([64, 4, 1]),
        ..KernelInfo::default()
    };
    writer.add_kernel(target, 0, &kernel).unwrap();
    writer.pad_text(target).unwrap();
    writer
}

fn source(location: u32) -> Option<SourceLine<'static>> {
    let file = ["a.cl", "/src/b.h"].get(location as usize - 1)?;
    Some(SourceLine { file: (*file).into(), line: 10 * location, column: location })
}

#[test]
fn an_object_reads_back_on_every_processor() {
    for target in PROCESSORS.iter().map(Target::new) {
        let bytes = sample(&target).finish(&target, Version::V5).unwrap();
        assert!(bytes.len() < 8192, "zeroed variables take no room");
        let object = Object::read(&bytes).unwrap();
        assert_eq!(object.target, target);
        assert_eq!(object.version == 6, target.processor().name.ends_with("generic"));
        let kernel = object.kernel("kernel").unwrap();
        assert_eq!((kernel.entry % 256, kernel.descriptor_address % 64), (0, 0));
        assert_eq!(object.function_at(kernel.entry + 15).unwrap().name, "kernel");
        let metadata = kernel.metadata.as_ref().unwrap();
        assert_eq!(metadata.arguments, arguments());
        assert_eq!((metadata.lds_bytes, metadata.required_workgroup_size), (512, Some([64, 4, 1])));
    }
}

#[test]
fn references_reach_their_symbols() {
    let target = target("gfx942");
    let object = Object::read(&sample(&target).finish(&target, Version::V6).unwrap()).unwrap();
    let address = |name| object.symbols.iter().find(|s| s.name == name).unwrap().address as usize;
    let image = object.load(1 << 40);
    let read = |at: usize| i64::from_le_bytes(*image[at..].first_chunk().unwrap());
    assert_eq!(address("kernel") as i64 + read(address("kernel") + 4), address("table") as i64);
    assert_eq!((address("table") % 128, read(address("table"))), (0, 7));
    assert_eq!(read(address("table") + 8), (1 << 40) + address("zeros") as i64 + 5);
    assert_eq!(image.len(), address("zeros") + (1 << 20));
}

#[test]
fn inputs_arrive_where_the_hardware_puts_them() {
    use Input::*;
    let inputs: Inputs = [KernargPointer, WorkgroupIdX, WorkgroupIdY, WorkgroupIdZ, WorkitemIdY]
        .into_iter()
        .collect();
    let place = |id, input| inputs.place(&target(id), input).map(|at| (at.register, at.bits));
    assert_eq!(place("gfx1100", WorkgroupIdX), Some((Operand::sgpr(13, 1), None)));
    assert_eq!(place("gfx1151", WorkgroupIdX), Some((Operand::sgpr(2, 1), None)));
    assert_eq!(
        place("gfx1201", WorkgroupIdY),
        Some((Operand::sgpr(sgpr::TTMP0 + 7, 1), Some((0, 16))))
    );
    assert_eq!(place("gfx900", WorkitemIdY), Some((Operand::vgpr(1, 1), None)));
    assert_eq!(place("gfx942", WorkitemIdY), Some((Operand::vgpr(0, 1), Some((10, 10)))));
    assert_eq!(place("gfx942", DispatchPointer), None);
}

#[test]
fn directives_rebuild_the_descriptor() {
    let mut random = fastrand::Rng::with_seed(1);
    for target in PROCESSORS.iter().map(Target::new).cycle().take(500) {
        let prologue = !target.has(crate::target::Features::ARCHITECTED_SCRATCH);
        let exists =
            |input| prologue || !matches!(input, Input::ScratchBuffer | Input::FlatScratchInit);
        let inputs =
            Input::ALL.into_iter().filter(|&input| random.bool() && exists(input)).collect();
        let resources = Resources {
            sgprs: random.u32(..=target.addressable_sgprs()),
            vgprs: random.u32(..=256),
            agprs: random.u32(..=target.addressable_agprs()),
            ..Resources::default()
        };
        let descriptor = KernelDescriptor::new(&target, &resources, inputs, Modes::default());
        let mut text = String::new();
        descriptor.write_directives(&target, &mut text).unwrap();
        let mut directives = Directives::new(&target);
        for (name, value) in text.lines().map(|line| line.trim().split_once(' ').unwrap()) {
            directives.set(name, value.parse().unwrap()).unwrap();
        }
        assert_eq!(directives.finish().unwrap(), descriptor, "{target}\n{text}");
    }
}

#[test]
fn wrong_directives_are_refused() {
    let refusal = |name, value| Directives::new(&target("gfx900")).set(name, value).unwrap_err();
    assert!(refusal(".amdhsa_wavefront_size32", 1).message.contains("gfx900 has no"));
    assert!(refusal(".amdhsa_next_free_sgpr", 103).message.contains("0 to 102"));
    let missing = Directives::new(&target("gfx900")).finish().unwrap_err();
    assert!(missing.message.contains("next_free_vgpr"));
}

#[test]
fn metadata_survives_yaml() {
    let target = target("gfx90a:xnack-");
    let object = Object::read(&sample(&target).finish(&target, Version::V5).unwrap()).unwrap();
    let yaml = metadata_to_yaml(&object.metadata).unwrap();
    assert_eq!(metadata_from_yaml(&yaml).unwrap(), object.metadata, "{yaml}");
    assert_eq!(metadata_from_yaml("a: 1\nb: [\n").unwrap_err().line, Some(3));
    assert!(metadata_from_yaml(&format!("a:\n{}", "- ".repeat(100_000))).is_err());
}

#[test]
fn line_tables_map_addresses_back() {
    let target = target("gfx1100");
    let writer = sample(&target);
    let object =
        Object::read(&writer.finish_with_lines(&target, Version::V5, source).unwrap()).unwrap();
    let plain = Object::read(&writer.finish(&target, Version::V5).unwrap()).unwrap();
    let entry = object.kernels[0].entry;
    assert_eq!(object.bytes(entry, 16), plain.bytes(entry, 16));
    let lines = [0, 4, 8, 12, 16].map(|offset| object.source_line(entry + offset));
    assert_eq!(lines, [source(1), source(1), source(2), None, None]);
    assert_eq!(plain.source_line(entry), None);
}

#[test]
fn objects_that_could_not_load_are_refused() {
    let target = target("gfx1100");
    let add = |name, variable: &Variable| {
        let mut writer = sample(&target);
        writer.add_variable(Symbol { number: 3, name, exported: true }, variable)?;
        writer.finish(&target, Version::V5)
    };
    let small = Variable { size: 4, align: 4, ..Variable::default() };
    assert!(add("other", &small).is_ok());
    assert_eq!(add("kernel.kd", &small).unwrap_err().message, "two symbols are named `kernel.kd`");
    assert!(add("a\0b", &small).unwrap_err().message.contains("zero byte"));
    assert!(
        add("huge", &Variable { size: u64::MAX, ..small }).unwrap_err().message.contains("2 GiB")
    );
}

#[test]
fn damaged_files_never_panic_the_reader() {
    let target = target("gfx1100");
    let file = sample(&target).finish_with_lines(&target, Version::V5, source).unwrap();
    let mut random = fastrand::Rng::with_seed(2);
    let mut refused = 0;
    for _ in 0..4000 {
        let mut file = file.clone();
        for _ in 0..random.usize(1..6) {
            let at = random.usize(..file.len());
            file[at] = [0, 0xff, random.u8(..)][random.usize(..3)];
        }
        let Ok(object) = Object::read(&file) else {
            refused += 1;
            continue;
        };
        if object.image_size() < 1 << 22 {
            object.load(0);
        }
        object.source_line(object.text.start);
        _ = metadata_to_yaml(&object.metadata);
    }
    assert!((400..3600).contains(&refused), "{refused}");
    assert!((0..file.len()).all(|length| Object::read(&file[..length]).is_err()));
}
