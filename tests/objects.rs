//! Holds code objects, their assembly text and their line tables against LLVM's programs.

use std::path::Path;
use std::process::Command;

use wavelift::isa::{Inst, Kind, Op, Operand};
use wavelift::machine::code::{Block, Code, NO_BLOCK};
use wavelift::machine::finish::{Finisher, Options};
use wavelift::object::*;
use wavelift::target::{Features, PROCESSORS};
use wavelift::{CodeObject, Compiler, Target, assembler};

fn run(folder: &Path, command: &str) -> String {
    let mut words = command.split(' ');
    let program = words.next().unwrap();
    let output = Command::new(program).args(words).current_dir(folder).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && output.stderr.is_empty(), "{command}\n{text}");
    text.into_owned()
}

/// Assembles and links `a.s`, with the features that its first lines ask for.
fn link_with_llvm(folder: &Path, target: &Target) -> Object {
    let (id, text) = (target.to_string(), std::fs::read_to_string(folder.join("a.s")).unwrap());
    let mut parts = id.split(':');
    let cpu = parts.next().unwrap();
    let settings = parts.map(|setting| setting.split_at(setting.len() - 1));
    let settings = settings.map(|(name, sign)| format!(" -mattr={sign}{name}"));
    let asked = text.lines().map_while(|line| line.strip_prefix("; llvm-mc needs"));
    let features: String = settings.chain(asked.map(String::from)).collect();
    let machine = format!("-triple=amdgcn-amd-amdhsa -mcpu={cpu}{features}");
    run(folder, &format!("llvm-mc-22 {machine} -filetype=obj a.s -o a.o"));
    run(folder, "ld.lld-22 -shared a.o -o a.hsaco");
    Object::read(&std::fs::read(folder.join("a.hsaco")).unwrap()).unwrap()
}

fn code(object: &Object) -> &[u8] {
    object.bytes(object.text.start, object.text.end - object.text.start).unwrap()
}

fn compile(text: &str, target: Target, debug_info: Option<&str>) -> CodeObject {
    let mut options = wavelift::Options::new(target);
    (options.keep_assembly, options.debug_info) = (true, debug_info.map(String::from));
    Compiler::new().compile_text(text, &options).unwrap_or_else(|it| panic!("{target}: {it}"))
}

/// One processor of each design, and RDNA in wave64.
fn designs() -> impl Iterator<Item = Target> {
    let names = "gfx700 gfx803 gfx900 gfx908 gfx90a gfx942 gfx950 gfx1010 gfx1030 gfx1100 gfx1201";
    let target = |name: &str| name.parse::<Target>().unwrap();
    names.split(' ').map(target).chain([target("gfx1151").with_wave_size(64).unwrap()])
}

/// A loop that loads through the address of symbol 1, with one location for each instruction.
fn function(target: &Target) -> FunctionCode {
    let (pair, loaded) = (Operand::sgpr(4, 2), Operand::sgpr(6, 1));
    let mut insts = vec![
        Inst::new(Op::PAddress, &[pair, Operand::literal(8)]).with_imm(1),
        Inst::new(Op::SLoadB32, &[loaded, pair]),
        Inst::new(Op::VMovB32, &[Operand::vgpr(0, 1), loaded]),
        Inst::new(Op::VMovB32, &[Operand::vgpr(1, 1), loaded]),
        Inst::new(Op::SCbranchExecnz, &[Operand::new(Kind::Label, 1, 0)]),
        Inst::new(Op::SEndpgm, &[]),
    ];
    insts.iter_mut().zip(1..).for_each(|(inst, location)| inst.location = location);
    let block =
        |insts| Block { insts, lane_successors: [NO_BLOCK; 2], loop_depth: 0, divergent: false };
    let mut code = Code { insts, blocks: [0..1, 1..5, 5..6].map(block).into(), ..Code::default() };
    let (mut out, options) =
        (FunctionCode::default(), Options { first_free_sgpr: 8, locations: true });
    Finisher::default().run(&mut code, target, &options, &mut out).unwrap();
    out
}

/// Two kernels with random needs, a function that they could call, and a variable of each kind.
fn sample(target: &Target, random: &mut fastrand::Rng) -> ObjectWriter {
    let mut writer = ObjectWriter::default();
    let symbol = |number, name, exported| Symbol { number, name, exported };
    let code = function(target);
    writer.add_function(symbol(0, "plain", true), &code).unwrap();
    writer.add_function(symbol(1, "v0", false), &code).unwrap();
    writer.add_function(symbol(2, "a kernel; é", true), &code).unwrap();
    let references =
        &[Reference { offset: 8, kind: ReferenceKind::Absolute, symbol: 5, addend: 3 }];
    let data = Variable { size: 40, align: 8, initializer: &[1, 2, 3], ..Variable::default() };
    writer.add_variable(symbol(3, ".str", false), &data).unwrap();
    let pointers = Variable { mutable: true, references, ..data };
    writer.add_variable(symbol(4, "say \"\\\"", true), &pointers).unwrap();
    let zeros = Variable { mutable: true, initializer: &[], ..data };
    writer.add_variable(symbol(5, "zeros", false), &zeros).unwrap();
    for number in [0, 2] {
        let prologue = !target.has(Features::ARCHITECTED_SCRATCH);
        let exists =
            |input| prologue || !matches!(input, Input::ScratchBuffer | Input::FlatScratchInit);
        let argument =
            |name: &str, offset, kind| Argument { name: name.into(), offset, size: 8, kind };
        let kernel = KernelInfo {
            resources: Resources {
                sgprs: random.u32(8..=target.addressable_sgprs()),
                vgprs: random.u32(2..=256),
                agprs: random.u32(..=target.addressable_agprs()),
                lds_bytes: random.u32(..65536),
                scratch_bytes: 4 * random.u32(..2),
                dynamic_stack: random.bool(),
                ..Resources::default()
            },
            inputs: Input::ALL
                .into_iter()
                .filter(|&input| random.bool() && exists(input))
                .collect(),
            modes: Modes { workgroup_processor: random.bool(), ..Modes::default() },
            arguments: &[
                argument("n", 0, ArgumentKind::GlobalBuffer),
                argument("1", 8, ArgumentKind::Value),
                argument("# \"é\"\n", 16, ArgumentKind::Value),
                Hidden::BlockCountZ.argument(24),
            ],
            kernarg_size: 280,
            kernarg_align: 8,
            max_workgroup_size: 1024,
            ..KernelInfo::default()
        };
        writer.add_kernel(target, number, &kernel).unwrap();
    }
    writer.pad_text(target).unwrap();
    writer
}

#[test]
fn llvm_builds_the_same_object_from_the_assembly_text() {
    let folder = tempfile::tempdir().unwrap();
    let (folder, mut random) = (folder.path(), fastrand::Rng::with_seed(1));
    let more = ["gfx90a:sramecc+:xnack-", "gfx900:xnack+"].map(|id| id.parse().unwrap());
    let wave64 = "gfx1100".parse::<Target>().unwrap().with_wave_size(64).unwrap();
    for target in PROCESSORS.iter().map(Target::new).chain(more).chain([wave64]) {
        let writer = sample(&target, &mut random);
        std::fs::write(folder.join("a.s"), writer.assembly(&target, Version::V5).unwrap()).unwrap();
        let theirs = link_with_llvm(folder, &target);
        let ours = Object::read(&writer.finish(&target, Version::V5).unwrap()).unwrap();
        let summary = |object: &Object| {
            let text = object.bytes(object.text.start, object.text.end - object.text.start);
            let kernels = object.kernels.iter().map(|kernel| {
                let mut descriptor = kernel.descriptor.to_bytes();
                descriptor[16..24]
                    .copy_from_slice(&(kernel.entry - object.text.start).to_le_bytes());
                (kernel.name.clone(), descriptor, kernel.metadata.clone().unwrap())
            });
            let address = |name| object.symbols.iter().find(|it| it.name == name).unwrap().address;
            let variable = &object.load(0)[address("say \"\\\"") as usize..][..16];
            let pointer = u64::from_le_bytes(*variable.last_chunk().unwrap()) - address("zeros");
            let header = (object.target, object.version, variable[..8].to_vec(), pointer);
            (header, text.unwrap().to_vec(), kernels.collect::<Vec<_>>())
        };
        assert_eq!(summary(&ours), summary(&theirs), "{target}");
    }
}

#[test]
fn llvm_accepts_the_file_and_its_line_table() {
    let folder = tempfile::tempdir().unwrap();
    let target = "gfx1100".parse().unwrap();
    let writer = sample(&target, &mut fastrand::Rng::with_seed(2));
    let source = |location: u32| {
        let file = if location < 5 { "kernel.cl" } else { "/include/a b.h" };
        Some(SourceLine { file: file.into(), line: 100 + location, column: 7 })
    };
    let bytes = writer.finish_with_lines(&target, Version::V6, source).unwrap();
    std::fs::write(folder.path().join("a.hsaco"), &bytes).unwrap();
    assert!(run(folder.path(), "llvm-dwarfdump-22 --verify a.hsaco").contains("No errors"));
    let all = run(folder.path(), "llvm-readelf-22 --all a.hsaco");
    assert!(all.contains("amdhsa.kernels") && !all.contains("Invalid AMDGPU Metadata"), "{all}");

    let object = Object::read(&bytes).unwrap();
    let function = object.function_at(object.kernels[1].entry).unwrap();
    let ends = [function.address, function.address + function.size - 4];
    let found =
        run(folder.path(), &format!("llvm-symbolizer-22 -e a.hsaco {} {}", ends[0], ends[1]));
    assert!(found.contains("kernel.cl:101:7") && found.contains("/include/a b.h:106:7"), "{found}");
    assert_eq!(ends.map(|address| object.source_line(address)), [source(1), source(6)]);
}

#[test]
fn llvm_assembles_a_compiled_program_to_the_same_code() {
    let folder = tempfile::tempdir().unwrap();
    for target in designs() {
        let object = compile(include_str!("data/odd_names.wlir"), target, None);
        std::fs::write(folder.path().join("a.s"), object.assembly.unwrap()).unwrap();
        let theirs = link_with_llvm(folder.path(), &target);
        let ours = Object::read(&object.bytes).unwrap();
        // Each linker puts the table where it likes, so one distance to it differs.
        let [our_words, their_words] = [&ours, &theirs].map(|it| code(it).as_chunks::<4>().0);
        assert_eq!(our_words.len(), their_words.len(), "{target}");
        let different = our_words.iter().zip(their_words).filter(|(a, b)| a != b);
        let table = |object: &Object| {
            let symbol = object.symbols.iter().find(|symbol| symbol.name == "table").unwrap();
            symbol.address.wrapping_sub(object.text.start) as u32
        };
        for (&a, &b) in different {
            let moved = u32::from_le_bytes(a).wrapping_sub(u32::from_le_bytes(b));
            assert_eq!(moved, table(&ours).wrapping_sub(table(&theirs)), "{target}");
        }
    }
}

#[test]
fn the_output_of_llc_assembles_as_it_does_for_llvm() {
    let folder = tempfile::tempdir().unwrap();
    let folder = folder.path();
    std::fs::write(folder.join("a.ll"), include_str!("data/located.ll")).unwrap();
    for target in designs().filter(|target| target.processor().name != "gfx1151") {
        run(folder, &format!("llc-22 -mcpu={target} -relocation-model=pic a.ll -o a.s"));
        let text = std::fs::read_to_string(folder.join("a.s")).unwrap();
        let ours = assembler::assemble(&text, &target).unwrap_or_else(|it| panic!("{it}\n{text}"));
        let (ours, theirs) = (Object::read(&ours).unwrap(), link_with_llvm(folder, &target));
        let summary = |object: &Object| {
            let mut descriptor = object.kernels[0].descriptor.to_bytes();
            descriptor[16..24].fill(0);
            (code(object).to_vec(), descriptor, object.kernels[0].metadata.clone(), object.version)
        };
        assert_eq!(summary(&ours), summary(&theirs), "{target}");
    }
}

#[test]
fn line_tables_name_the_source_and_change_no_code() {
    let folder = tempfile::tempdir().unwrap();
    let inputs = [
        (include_str!("data/located.ll"), ["scale.cl:7:12", "scale.cl:8:5"]),
        (include_str!("data/odd_names.wlir"), ["input.wlir:9:0", "input.wlir:30:0"]),
    ];
    for ((text, places), target) in inputs.into_iter().cycle().zip(designs()) {
        let [plain, located] = [None, Some("input.wlir")].map(|it| compile(text, target, it).bytes);
        std::fs::write(folder.path().join("a.hsaco"), &located).unwrap();
        let [plain, located] = [plain, located].map(|file| Object::read(&file).unwrap());
        // The ELF header, which is loaded too, says where the section headers are.
        assert_eq!(plain.load(0)[64..], located.load(0)[64..], "{target}");
        assert!(run(folder.path(), "llvm-dwarfdump-22 --verify a.hsaco").contains("No errors"));
        let functions = located.symbols.iter().filter(|symbol| symbol.is_function);
        let addresses = functions.flat_map(|it| (it.address..it.address + it.size).step_by(4));
        let addresses: String = addresses.map(|address| format!(" {address}")).collect();
        let found = run(folder.path(), &format!("llvm-symbolizer-22 -e a.hsaco{addresses}"));
        assert!(places.iter().all(|place| found.contains(place)), "{target}\n{found}");
    }
}

#[test]
fn the_input_chooses_the_code_object_version() {
    let folder = tempfile::tempdir().unwrap();
    for (id, asked, version) in [("gfx90a", 5, 5), ("gfx90a", 6, 6), ("gfx11-generic", 5, 6)] {
        let text = include_str!("data/located.ll").replace("i32 500}", &format!("i32 {asked}00}}"));
        std::fs::write(folder.path().join("a"), compile(&text, id.parse().unwrap(), None).bytes)
            .unwrap();
        let header = run(folder.path(), "llvm-readobj-22 -h --notes a");
        assert!(header.contains(&format!("ABIVersion: {}", version - 2)), "{header}");
        assert!(header.contains("scale.kd") && !header.contains("Invalid"), "{header}");
    }
}
