//! The builder, as a JIT author uses and misuses it.

use wavelift::descriptor::{self, BufferDescriptor, Format, ImageDescriptor};
use wavelift::ir::interpret::{Interpreter, Launch};
use wavelift::ir::*;
use wavelift::{Error, Target};

/// Builds a kernel of one pointer.
fn build(body: impl FnOnce(&mut FunctionBuilder, Value)) -> Result<Module, Error> {
    let mut module = Module::default();
    let mut b = FunctionBuilder::kernel(&mut module, "k", &[Type::PTR_GLOBAL]);
    let data = b.param(0);
    body(&mut b, data);
    b.ins().return_(&[]);
    b.finish().map(|_| module)
}

/// Runs one work-item for each word.
fn run(module: &Module, target: &str, words: &[u32]) -> Vec<u32> {
    let mut interpreter = Interpreter::new(module, target.parse().unwrap()).unwrap();
    let data =
        interpreter.allocate(&words.iter().flat_map(|w| w.to_le_bytes()).collect::<Vec<_>>());
    let launch = Launch { workgroup_size: [words.len() as u32, 1, 1], ..Launch::default() };
    interpreter.run("k", &launch, &[&data.to_le_bytes()]).unwrap();
    interpreter
        .read(data)
        .unwrap()
        .bytes
        .as_chunks()
        .0
        .iter()
        .map(|&b| u32::from_le_bytes(b))
        .collect()
}

#[test]
fn variables_become_the_fewest_block_parameters() {
    let module = build(|b, data| {
        let (sum, step) = (b.declare_var(Type::I32), b.declare_var(Type::I32));
        let item = b.global_id(Axis::X);
        let end = b.load_element(Type::I32, data, item);
        b.def_var(sum, 0);
        b.def_var(step, 10);
        b.for_range(0, end, 1, |b, i| {
            b.for_range(0, i, 1, |b, j| {
                let odd = b.ins().ireduce(Type::I1, j);
                b.if_then(odd, |b| {
                    let (old, step) = (b.use_var(sum), b.use_var(step));
                    let new = b.ins().iadd(old, step);
                    b.def_var(sum, new);
                });
            });
        });
        let total = b.use_var(sum);
        b.store_element(total, data, item);
    })
    .unwrap();
    assert_eq!(run(&module, "gfx1100", &[0, 3, 5, 7]), [0, 10, 40, 90]);
    let func = module.functions.values().next().unwrap();
    // The pointer, two indices, and the sum at two headers and one join.
    assert_eq!(func.blocks().map(|block| func.params(block).len()).sum::<usize>(), 6);
}

/// Random graphs, irreducible ones among them, against a direct walk of the same graph.
#[test]
fn variables_hold_what_was_last_written_on_any_graph() {
    for seed in 0..200 {
        let mut random = fastrand::Rng::with_seed(seed);
        let count = random.usize(1..8);
        let plan: Vec<_> =
            (0..count).map(|_| [3, 3, 3, count, count].map(|n| random.usize(..n))).collect();
        let (mut state, mut at) = ([1u32, 2, 3], 0);
        for _ in 0..20 {
            let [to, x, y, odd, even] = plan[at];
            state[to] = state[x].wrapping_mul(3).wrapping_add(state[y] >> 1);
            at = if state[to] & 1 == 1 { odd } else { even };
        }
        let module = build(|b, data| {
            let [v0, v1, v2, fuel] = [1, 2, 3, 20].map(|start| {
                let variable = b.declare_var(Type::I32);
                b.def_var(variable, start);
                variable
            });
            let (variables, exit) = ([v0, v1, v2], b.create_block());
            let blocks: Vec<_> = plan.iter().map(|_| b.create_block()).collect();
            b.ins().jump(blocks[0], &[]);
            for (&block, &[to, x, y, odd, even]) in blocks.iter().zip(&plan).rev() {
                b.switch_to_block(block);
                let [x, y, left] = [variables[x], variables[y], fuel].map(|v| b.use_var(v));
                let (x, y, left) = (b.ins().imul(x, 3), b.ins().ushr(y, 1), b.ins().isub(left, 1));
                let new = b.ins().iadd(x, y);
                b.def_var(variables[to], new);
                b.def_var(fuel, left);
                let (bit, done) = (b.ins().band(new, 1), b.ins().icmp(IntCC::Eq, left, 0));
                let way = b.ins().select(done, -1, bit);
                b.ins().switch(way, blocks[even], &[(1, blocks[odd]), (-1, exit)]);
            }
            b.switch_to_block(exit);
            let lanes = variables.map(|variable| b.use_var(variable));
            let all = b.ins().vector(&lanes);
            b.store_element(all, data, 0);
        });
        assert_eq!(run(&module.unwrap(), "gfx942", &[0; 3]), state, "seed {seed}");
    }
}

#[test]
fn a_long_chain_needs_no_deep_stack() {
    let chain = || {
        let module = build(|b, data| {
            let variable = b.declare_var(Type::I32);
            b.def_var(variable, 7);
            for _ in 0..100_000 {
                let next = b.create_block();
                b.ins().jump(next, &[]);
                b.switch_to_block(next);
            }
            let value = b.use_var(variable);
            b.store_element(value, data, 0);
        });
        let mut again = Module::default();
        parse(&module.unwrap().to_string(), &mut again).unwrap();
        assert_eq!(run(&again, "gfx1100", &[0]), [7]);
    };
    std::thread::Builder::new().stack_size(256 << 10).spawn(chain).unwrap().join().unwrap();
}

#[test]
fn functions_recurse_and_tables_are_read() {
    let mut module = Module::default();
    let table = module.add_constant_data("table", &[5, 1, 3]);
    let factorial =
        module.add_function("factorial", FunctionKind::Function, &[Type::I32], &[Type::I32]);
    let mut b = FunctionBuilder::new(&mut module, factorial).unwrap();
    let n = b.param(0);
    let last = b.ins().icmp(IntCC::Ule, n, 1);
    b.if_then(last, |b| b.ins().return_(&[n]));
    let less = b.ins().isub(n, 1);
    let rest = b.ins().call(factorial, &[less])[0];
    let product = b.ins().imul(n, rest);
    b.ins().return_(&[product]);
    b.finish().unwrap();

    let mut b = FunctionBuilder::kernel(&mut module, "k", &[Type::PTR_GLOBAL]);
    let (data, i, table) = (b.param(0), b.global_id(Axis::X), b.ins().global_addr(table));
    let n = b.load_element(Type::I8, table, i);
    let (n, address) = (b.ins().uextend(Type::I32, n), b.ins().func_addr(factorial));
    let result = b.ins().call_indirect(address, &[n], &[Type::I32])[0];
    b.store_element(result, data, i);
    b.ins().return_(&[]);
    b.finish().unwrap();
    assert_eq!(run(&module, "gfx1100", &[0; 3]), [120, 1, 6]);
}

#[test]
fn descriptors_check_their_range_on_every_generation() {
    for name in ["gfx700", "gfx803", "gfx942", "gfx1030", "gfx1100", "gfx1201"] {
        let generation = name.parse::<Target>().unwrap().generation();
        let module = build(|b, data| {
            let shape = BufferDescriptor::structured(0, 8, 0).unwrap();
            let buffer = b.buffer_descriptor(generation, shape, data, 2);
            let shape =
                ImageDescriptor::new(0, descriptor::Dimension::D1, Format::F32, &[3]).unwrap();
            let (image, i) = (b.image_descriptor(generation, shape, data), b.global_id(Axis::X));
            let indexed = BufferAccess { indexed: true, ..BufferAccess::default() };
            let field = b.ins().buffer_load(Type::I32, indexed, buffer, i, 4, 0);
            let red = ImageAccess { mask: 1, ..ImageAccess::default() };
            let texel = b.ins().image_load(Type::I32, red, image, &[i]);
            let (x, y) = (b.splat(field, 2), b.splat(texel, 3));
            let both = b.shuffle(x, y, &[4, 1]);
            let sum = b.ins().reduce_lanes(Combine::Add, both);
            b.store_element(sum, data, i);
        });
        assert_eq!(run(&module.unwrap(), name, &[1, 20, 300, 4000]), [21, 4020, 300, 0], "{name}");
    }
}

#[test]
fn misuse_names_the_line_of_the_call() {
    macro_rules! refused {
        ($message:literal, |$b:ident, $data:pat_param| $misuse:expr) => {
            let error = build(|$b, $data| _ = $misuse).unwrap_err();
            assert!(error.message.contains($message), "{error}");
            assert_eq!((error.line, error.function.as_deref()), (Some(line!()), Some("k")));
        };
    }
    let (value, block, variable) =
        (Value::from_u32(99), Block::from_u32(99), Variable::from_u32(9));
    refused!("must be a float", |b, data| b.ins().fadd(data, data));
    refused!("not a constant of type i32", |b, _| b.ins().iadd(1, 0.5));
    refused!("not a constant of type i8", |b, _| b.ins().iconst(Type::I8, 256));
    refused!("v99 belongs to another", |b, _| b.ins().iadd(value, 1));
    refused!("v99 belongs to another", |b, data| b.load_element(Type::F32, data, value));
    refused!("block99 belongs to another", |b, _| b.ins().jump(block, &[]));
    refused!("block99 belongs to another", |b, _| b.switch_to_block(block));
    refused!("variable9 belongs to another", |b, _| b.use_var(variable));
    refused!("variable9 belongs to another", |b, _| b.def_var(variable, 1));
    refused!("no parameter 1", |b, _| b.param_attributes(1));
    refused!("2 to 256 lanes", |b, data| b.splat(data, u32::MAX));
    refused!("no function7", |b, _| b.ins().call(FuncRef::from_u32(7), &[]));
    refused!("no slot0", |b, _| b.ins().stack_addr(StackSlot::from_u32(0)));
    refused!("another module", |b, _| b.ins().global_addr(Global::from_u32(0)));
    refused!("after the end", |b, _| (b.ins().trap(), b.ins().barrier()));
    refused!("before it is written", |b, _| [b.declare_var(Type::F32)].map(|v| b.use_var(v)));
    refused!("is ptr.global", |b, data| [b.declare_var(Type::F32)].map(|v| b.def_var(v, data)));
}

#[test]
fn errors_name_the_users_source() {
    let error = build(|b, data| {
        b.set_source("model.py", 12, 5);
        b.ins().sqrt(data);
    });
    let expected =
        "line 12: in `k`: operand `x` of `sqrt` is ptr.global, but must be a float (in model.py)";
    assert_eq!(error.unwrap_err().to_string(), expected);
}

#[test]
fn the_reference_is_current() {
    let generated = concat!(env!("OUT_DIR"), "/ir-reference.md");
    let current = std::fs::read_to_string(generated).unwrap();
    let same = current.lines().eq(include_str!("../docs/ir-reference.md").lines());
    assert!(same, "run: cp {generated} docs/ir-reference.md");
}
