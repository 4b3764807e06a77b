//! The assembler and the disassembler, through the library.

use wavelift::assembler::{assemble, assemble_raw, declared_target, disassemble, disassemble_raw};
use wavelift::object::Object;
use wavelift::target::PROCESSORS;
use wavelift::{CodeObject, Compiler, Options, Target};

const PROGRAM: &str = include_str!("data/odd_names.wlir");

fn target(id: &str) -> Target {
    id.parse().unwrap()
}

fn compile(target: Target) -> CodeObject {
    let mut options = Options::new(target);
    options.keep_assembly = true;
    Compiler::new().compile_text(PROGRAM, &options).unwrap_or_else(|it| panic!("{target}: {it}"))
}

/// The code, and each kernel's descriptor and metadata.
fn contents(file: &[u8]) -> (Vec<u8>, String) {
    let object = Object::read(file).unwrap();
    let code = object.bytes(object.text.start, object.text.end - object.text.start).unwrap();
    let kernels = object.kernels.iter().map(|it| (&it.name, it.descriptor, &it.metadata));
    (code.to_vec(), format!("{:?} {:?}", object.target, kernels.collect::<Vec<_>>()))
}

#[test]
fn compiled_text_and_disassembly_give_the_same_object() {
    let wide = target("gfx1100").with_wave_size(64).unwrap();
    for target in PROCESSORS.iter().map(Target::new).chain([wide, target("gfx90a:xnack+")]) {
        let object = compile(target);
        for text in [object.assembly.clone().unwrap(), disassemble(&object.bytes).unwrap()] {
            let again = declared_target(&text).and_then(|target| assemble(&text, &target));
            let again = again.unwrap_or_else(|error| panic!("{target}: {error}\n{text}"));
            assert_eq!(contents(&again), contents(&object.bytes), "{target}\n{text}");
        }
    }
}

#[test]
fn line_ends_marks_and_blanks_change_nothing() {
    let target = target("gfx942");
    let text = compile(target).assembly.unwrap();
    let expected = assemble(&text, &target).unwrap();
    let variants = [
        text.replace('\n', "\r\n"),
        format!("\u{feff}{text}"),
        text.replace('\t', "    "),
        text.replace(", ", ",\t"),
        text.replace('\n', "  \n\n"),
        text.trim_end().to_owned(),
        text.replace("s_endpgm", "S_ENDPGM /* é */ // done"),
    ];
    for variant in variants {
        assert_eq!(declared_target(&variant), Ok(target));
        assert_eq!(assemble(&variant, &target).as_ref(), Ok(&expected), "{variant}");
    }
    let error = assemble("; one\rs_endpgm\r", &target).unwrap_err();
    assert!(error.message.contains("carriage return"));
}

#[test]
fn labels_symbols_and_data_are_resolved() {
    let text = "
        .set base, 2
        top: s_mov_b32 s[base + 1], end - top
        s_cbranch_scc0 end
        s_branch top
        .p2align 5
        end: .long 0x11223344, later
        .byte 1, 2
        .short -1
        later = 3 << 4 | 1";
    let (nop, code) = (0xbf80_0000, assemble_raw(text, &target("gfx900")).unwrap());
    let words: Vec<u32> = code.as_chunks().0.iter().map(|&it| u32::from_le_bytes(it)).collect();
    let instructions = [0xbe83_00ff, 32, 0xbf84_0005, 0xbf82_fffc, nop, nop, nop, nop];
    assert_eq!(words, [&instructions[..], &[0x1122_3344, 49, 0xffff_0201]].concat());
}

#[test]
fn the_global_offset_table_points_to_its_symbols() {
    let text = "
        .data
        .byte 1
        late: .long 7
        .text
        s_getpc_b64 s[0:1]
        s_add_u32 s0, s0, late@gotpcrel32@lo+4
        s_addc_u32 s1, s1, late@gotpcrel32@hi+12";
    let object = Object::read(&assemble(text, &target("gfx900")).unwrap()).unwrap();
    let (image, counter) = (object.load(0), object.text.start as usize + 4);
    let word = |at: usize| u32::from_le_bytes(*image[at..].first_chunk().unwrap()) as usize;
    assert_eq!((word(word(counter + word(counter + 4))), word(counter + 12)), (7, 0));
}

#[test]
fn metadata_of_the_wrong_shape_is_refused() {
    let text = "s_endpgm\n.amdgpu_metadata\namdhsa.kernels: 3\n.end_amdgpu_metadata";
    let error = assemble(text, &target("gfx900")).unwrap_err();
    assert!(error.message.contains("metadata is malformed") && error.line == Some(2), "{error}");
}

#[test]
fn a_mistake_is_underlined_and_explained() {
    // The target, the line with the part to underline between « and », and part of the message.
    let cases = [
        ("gfx900", "«v_ad_f32» v0, v1, v2", "did you mean `v_add_f32`"),
        ("gfx900", "«v_wmma_f32_16x16x16_f16» v0, v1", "exists on gfx1100 to gfx1201"),
        ("gfx900", "«global_load_b32» v0, v[0:1], off", "here it is `global_load_dword`"),
        ("gfx1030", "«v_mfma_f32_4x4x1f32» v0", "gfx908"),
        ("gfx900", "s_mov_b32 «v0», s1", "expected an SGPR"),
        ("gfx900", "s_mov_b64 «s[1:2]», 0", "multiple of 2"),
        ("gfx900", "s_load_dwordx4 «s[2:5]», s[0:1], 0", "multiple of 4"),
        ("gfx90a", "v_add_f64 v[0:1], «v[1:2]», 1.0", "multiple of 2"),
        ("gfx900", "v_add_f64 v[0:1], «v2», 1.0", "2 adjacent registers"),
        ("gfx900", "v_fma_f32 v0, s0, «s1», v2", "only one SGPR or literal"),
        ("gfx1030", "v_fma_f32 v0, s0, s1, «s2»", "only 2 different"),
        ("gfx1030", "v_lshlrev_b64 v[0:1], s0, «s[2:3]»", "only one SGPR or literal"),
        ("gfx900", "v_fma_f32 v0, «0x1234», v1, v2", "no literal before gfx10"),
        ("gfx1030", "v_fma_f32 v0, 0x1234, «0x4321», v2", "one literal"),
        ("gfx900", "buffer_load_dword v0, off, s[0:3], 0 «offset:4100»", "from 0 to 4095"),
        ("gfx900", "scratch_load_dword v0, v1, off «offset:-4»", "from 0 to 4095"),
        ("gfx1010", "flat_load_dword v0, v[0:1] «offset:4»", "takes no offset"),
        ("gfx900", "ds_read_b32 v0, v1 «offset:65536»", "from 0 to 65535"),
        ("gfx803", "s_load_dword s0, s[0:1], «s2» offset:4", "need gfx9"),
        ("gfx1200", "buffer_load_b32 v0, off, s[0:3], «4»", "expected an SGPR"),
        ("gfx1100", "v_mad_u64_u32 v[0:1], null, «v0», v2, 0", "must not overlap"),
        ("gfx1100", "v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 «v2», v3", "even and the other odd"),
        ("gfx1100", "v_dual_mov_b32 v0, v1 :: v_dual_mov_b32 v3, «v5»", "same register bank"),
        ("gfx942", "global_load_dword v0, v[0:1], off «glc»", "`sc0`, `nt` and `sc1`"),
        ("gfx900", "s_waitcnt vmcnt(«64»)", "from 0 to 63"),
        ("gfx900", "v_mov_b32 «v256», 0", "256 registers"),
        ("gfx900", "v_add_f32 v0, v1«»", "takes 3 operands"),
        ("gfx900", "s_branch «nowhere»", "`nowhere` is not defined"),
        ("gfx900", "«.macro» twice", "not supported"),
        ("gfx900", ".amdgcn_target «\"amdgcn-amd-amdhsa--gfx906\"»", "for gfx906, not gfx900"),
    ];
    for (id, marked, message) in cases {
        let line = marked.replace(['«', '»'], "");
        let error = assemble(&format!("s_nop 0\n{line}\n"), &target(id)).expect_err(marked);
        let [start, end] = ['«', '»'].map(|mark| marked.find(mark).unwrap() as u32);
        let columns = start..end - '«'.len_utf8() as u32;
        assert!(error.to_string().contains(message), "{marked}: {error}");
        assert_eq!((error.line, error.columns.clone()), (Some(2), Some(columns)), "{marked}");
    }
}

#[test]
fn every_form_of_a_scalar_offset_on_gfx9_is_read() {
    let cases = [
        ([0xc002_0001, 0x0000_0010], "s[2:3], 0x10 "),
        // The register in the offset field, and in the field of its own.
        ([0xc000_0001, 0x0000_0005], "s[2:3], s5 "),
        ([0xc000_4001, 0x0a00_0000], "s[2:3], s5 "),
        ([0xc002_4001, 0x0a00_0010], "s[2:3], s5 offset:0x10 "),
    ];
    for (words, operands) in cases {
        let code = words.map(u32::to_le_bytes).concat();
        let text = disassemble_raw(&code, &target("gfx900")).unwrap();
        assert!(text.contains(&format!("s_load_dword s0, {operands}")), "{text}");
    }
}

#[test]
fn target_ids_are_read_as_rocm_writes_them() {
    for (id, flags) in [
        ("gfx90a", 0x53f),
        ("gfx90a:sramecc+:xnack-", 0xe3f),
        ("amdgcn-amd-amdhsa--gfx90a:xnack+:sramecc-", 0xb3f),
        (" GFX1100\n", 0x41),
        ("amdgcn-amd-amdhsa--gfx11-generic", 0x100_0054),
    ] {
        assert_eq!(target(id).elf_flags(), flags, "{id}");
        assert_eq!(Target::from_elf_flags(flags), Ok(target(&target(id).full_id())));
    }
    for (id, message) in [
        ("gfx110", "the nearest is"),
        ("gfx1100:xnack+", "no `xnack` setting"),
        ("gfx90a:xnack", "unknown target setting"),
        ("gfx90a:xnack+:xnack-", "twice"),
        ("amdgcn-amd-amdpal--gfx900", "not supported"),
    ] {
        assert!(id.parse::<Target>().unwrap_err().to_string().contains(message), "{id}");
    }
}

#[test]
fn damaged_text_gives_an_object_or_a_located_error() {
    let mut random = fastrand::Rng::with_seed(1);
    let scraps = "é - ( [ ] : :: , \" \\ | 0x 99999999999999999999 -1 65536 1e999 v[ s[0:200] \
                  off null lit( /* .p2align .quad .section .end_amdhsa_kernel @rel32@lo . = \n";
    for target in ["gfx700", "gfx942", "gfx1201"].map(target) {
        let text = compile(target).assembly.unwrap();
        for _ in 0..300 {
            let start = text.floor_char_boundary(random.usize(..text.len()));
            let length = random.choice([0, 1, 1, 3, 20, text.len()]).unwrap();
            let mut damaged = text.clone();
            let scrap = random.choice(scraps.split(' ').collect::<Vec<_>>()).unwrap();
            damaged.replace_range(start..text.floor_char_boundary(start + length), scrap);
            if let Err(error) = assemble(&damaged, &target) {
                assert!(error.line.is_some(), "{error}\n{damaged}");
            }
        }
    }
}

#[test]
fn any_dwords_are_listed_and_damaged_objects_never_panic() {
    let mut random = fastrand::Rng::with_seed(2);
    for target in "gfx700 gfx803 gfx908 gfx950 gfx1030 gfx1100 gfx1201".split(' ').map(target) {
        // Most encodings lie in the upper half, and sparse words are likelier to be valid.
        let word = |_| (random.u32(..) & random.u32(..) | random.u32(..) << 26).to_le_bytes();
        let noise: Vec<u8> = (0..8000).flat_map(word).collect();
        let listing = disassemble_raw(&noise, &target).unwrap();
        let listed = listing.lines().filter_map(|line| line.rsplit_once(": "));
        assert_eq!(listed.map(|(_, words)| words.split(' ').count()).sum::<usize>(), 8000);

        let file = compile(target).bytes;
        for _ in 0..100 {
            let mut damaged = file.clone();
            for _ in 0..4 {
                let byte = random.u8(..);
                damaged[random.usize(..file.len())] = random.choice([0, 0xff, byte]).unwrap();
            }
            let length = disassemble(&damaged).map_or(0, |text| text.len());
            assert!(length < 100 * file.len());
            assert!(disassemble(&file[..random.usize(..file.len())]).is_err());
        }
    }
}
