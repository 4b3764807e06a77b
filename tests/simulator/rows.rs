//! Every row of the instruction table either runs or is refused by name.

use wavelift::isa::{Flags, Format, Op};
use wavelift::sim;

use super::{support, target};

/// Parts of the names of the instructions that `docs/simulator.md` lists as refused.
const REFUSED: &str = "
    image_sample image_gather4 image_get_ _pck v_mullit v_screen_partition s_wait_event
    _gs_reg _gws_ ds_ordered_count _src2_ ds_condxchg ordered_add s_endpgm_ordered
    s_atomic s_buffer_atomic s_store_dword s_buffer_store s_scratch s_dcache_discard
    buffer_store_lds _block _tr_ v_mqsad_u32
    v_smfmac v_swmmac f8f6f4 v_mfma_ld_scale _fp4 _fp6 _bf6 scalef32_sr v_cvt_sr_f16 v_cvt_sr_bf16
    s_barrier_init s_barrier_join s_barrier_leave s_get_barrier_state s_alloc_vgpr
    _fork s_cbranch_join s_subvector s_setvskip s_rfe s_sethalt s_setkill s_sendmsghalt";

#[test]
fn only_the_listed_instructions_are_refused() {
    let targets =
        "gfx1201 gfx1100 gfx1030 gfx1010 gfx950 gfx942 gfx90a gfx908 gfx900 gfx803 gfx700";
    let targets: Vec<_> = targets.split(' ').map(target).collect();
    let (mut random, mut surprises, mut tried) = (fastrand::Rng::with_seed(1), Vec::new(), 0);
    for &op in Op::ALL {
        let mut samples = targets.iter().filter(|target| op.exists_on(target));
        let sample = samples.find_map(|it| Some((support::sample(op, 40, it, &mut random)?, it)));
        let Some((inst, target)) = sample.filter(|_| op.format() != Format::Pseudo) else {
            continue;
        };
        tried += 1;
        let options = sim::Options { step_limit: 9, ..Default::default() };
        let text = inst.display(target).to_string();
        // Its operands hold poison, so any other fault is to be expected.
        let message =
            support::run_with(&text, target, 1, options).err().map(|it| it.message.clone());
        let refused =
            message.as_ref().is_some_and(|it| it.contains("not support this instruction"));
        assert!(!refused || message.unwrap().contains(op.mnemonic(target)));
        let listed = REFUSED.split_whitespace().any(|part| op.name().contains(part));
        if refused != listed {
            surprises.push(format!("{op} {}", if refused { "is refused" } else { "runs" }));
        }
    }
    assert!(surprises.is_empty(), "{}", surprises.join("\n"));
    let has_no_sample = |op: &&Op| op.format() == Format::Pseudo || op.has(Flags::BRANCH);
    assert!(tried + 20 > Op::ALL.len() - Op::ALL.iter().filter(has_no_sample).count(), "{tried}");
}
