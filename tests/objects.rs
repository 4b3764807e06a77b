//! Holds code objects, their assembly text and their line tables against LLVM's programs.

use std::path::Path;
use std::process::Command;

use wavelift::Target;
use wavelift::isa::{Inst, Kind, Op, Operand};
use wavelift::machine::code::{Block, Code, NO_BLOCK};
use wavelift::machine::finish::{Finisher, Options};
use wavelift::object::*;
use wavelift::target::{Features, PROCESSORS};

fn run(folder: &Path, command: &str) -> String {
    let mut words = command.split(' ');
    let program = words.next().unwrap();
    let output = Command::new(program).args(words).current_dir(folder).output();
    let output = output.unwrap_or_else(|error| panic!("cannot run {program}: {error}"));
    let text = String::from_utf8_lossy(&output.stdout) + String::from_utf8_lossy(&output.stderr);
    assert!(output.status.success() && output.stderr.is_empty(), "{command}\n{text}");
    text.into_owned()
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
        let id = target.to_string();
        let mut parts = id.split(':');
        let cpu = parts.next().unwrap();
        let settings = parts.map(|setting| setting.split_at(setting.len() - 1));
        let settings: String = settings.map(|(name, sign)| format!(",{sign}{name}")).collect();
        let features = format!("+wavefrontsize{}{settings}", target.wave_size());
        let machine = format!("-triple=amdgcn-amd-amdhsa -mcpu={cpu} -mattr={features}");
        run(folder, &format!("llvm-mc-22 {machine} -filetype=obj a.s -o a.o"));
        run(folder, "ld.lld-22 -shared a.o -o a.hsaco");

        let theirs = Object::read(&std::fs::read(folder.join("a.hsaco")).unwrap()).unwrap();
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
