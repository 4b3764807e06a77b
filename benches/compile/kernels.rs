//! Kernels of several sizes and kinds, built as a JIT would build them.

use wavelift::Result;
use wavelift::ir::{Axis, FloatCC, FunctionBuilder, IntCC, Module, Type, Value};

type Body = fn(&mut FunctionBuilder, Arguments);

/// Every kernel takes an output, two inputs and a count, and has its position in the grid.
#[derive(Clone, Copy)]
pub struct Arguments {
    out: Value,
    xs: Value,
    ys: Value,
    count: Value,
    i: Value,
}

pub const KERNELS: [(&str, Body); 6] = [
    ("vector_add", vector_add),
    ("mandelbrot", mandelbrot),
    ("softmax", softmax),
    ("stencil", stencil),
    ("hash", hash),
    ("matmul", matmul),
];

pub fn build(name: &str, body: Body) -> Result<Module> {
    let mut module = Module::default();
    let params = [Type::PTR_GLOBAL, Type::PTR_GLOBAL, Type::PTR_GLOBAL, Type::I32];
    let mut b = FunctionBuilder::kernel(&mut module, name, &params);
    b.attributes().workgroup_size = Some([64, 1, 1]);
    let [out, xs, ys, count] = [0, 1, 2, 3].map(|position| b.param(position));
    let i = b.global_id(Axis::X);
    body(&mut b, Arguments { out, xs, ys, count, i });
    b.ins().return_(&[]);
    b.finish()?;
    Ok(module)
}

fn load_at(b: &mut FunctionBuilder, ty: Type, base: Value, start: Value, offset: i32) -> Value {
    let index = b.ins().iadd(start, offset);
    b.load_element(ty, base, index)
}

fn vector_add(b: &mut FunctionBuilder, Arguments { out, xs, ys, count, i }: Arguments) {
    let inside = b.ins().icmp(IntCC::Ult, i, count);
    b.if_then(inside, |b| {
        let (x, y) = (b.load_element(Type::F32, xs, i), b.load_element(Type::F32, ys, i));
        let sum = b.ins().fadd(x, y);
        b.store_element(sum, out, i);
    });
}

/// A loop that lanes leave at different times.
fn mandelbrot(b: &mut FunctionBuilder, Arguments { out, xs, ys, count, i }: Arguments) {
    let (cx, cy) = (b.load_element(Type::F32, xs, i), b.load_element(Type::F32, ys, i));
    let [head, done] = [(); 2].map(|()| b.create_block());
    let [x, y, left] = [Type::F32, Type::F32, Type::I32].map(|ty| b.append_block_param(head, ty));
    b.ins().jump(head, &[cx, cy, count]);
    b.switch_to_block(head);
    let [xx, yy, xy] = [(x, x), (y, y), (x, y)].map(|(p, q)| b.ins().fmul(p, q));
    let (real, size) = (b.ins().fsub(xx, yy), b.ins().fadd(xx, yy));
    let next = [b.ins().fadd(real, cx), b.ins().fma(xy, 2.0, cy), b.ins().isub(left, 1)];
    let (is_near, has_time) =
        (b.ins().fcmp(FloatCC::Olt, size, 4.0), b.ins().icmp(IntCC::Sgt, left, 0));
    let again = b.ins().band(is_near, has_time);
    b.ins().brif(again, head, &next, done, &[]);
    b.switch_to_block(done);
    b.store_element(left, out, i);
}

/// Three loops over a row, with exponentials and a division.
fn softmax(b: &mut FunctionBuilder, Arguments { out, xs, count, i, .. }: Arguments) {
    let start = b.ins().imul(i, count);
    let end = b.ins().iadd(start, count);
    let [most, sum] = [Type::F32; 2].map(|ty| b.declare_var(ty));
    b.def_var(most, f32::MIN);
    b.def_var(sum, 0.0);
    b.for_range(start, end, 1, |b, at| {
        let (so_far, x) = (b.use_var(most), b.load_element(Type::F32, xs, at));
        let greater = b.ins().fmax(so_far, x);
        b.def_var(most, greater);
    });
    let weight = |b: &mut FunctionBuilder, at: Value| {
        let (most, x) = (b.use_var(most), b.load_element(Type::F32, xs, at));
        let below = b.ins().fsub(x, most);
        b.ins().exp2(below)
    };
    b.for_range(start, end, 1, |b, at| {
        let (so_far, weight) = (b.use_var(sum), weight(b, at));
        let total = b.ins().fadd(so_far, weight);
        b.def_var(sum, total);
    });
    b.for_range(start, end, 1, |b, at| {
        let (total, weight) = (b.use_var(sum), weight(b, at));
        let share = b.ins().fdiv(weight, total);
        b.store_element(share, out, at);
    });
}

/// Twenty-five loads, each behind a test of the bounds.
fn stencil(b: &mut FunctionBuilder, Arguments { out, xs, ys, count, i }: Arguments) {
    let sum = b.declare_var(Type::F32);
    b.def_var(sum, 0.0);
    for tap in 0..25 {
        let at = b.ins().iadd(i, (tap / 5 - 2) * 640 + tap % 5 - 2);
        let inside = b.ins().icmp(IntCC::Ult, at, count);
        b.if_then(inside, |b| {
            let (x, weight) =
                (b.load_element(Type::F32, xs, at), b.load_element(Type::F32, ys, tap));
            let so_far = b.use_var(sum);
            let total = b.ins().fma(x, weight, so_far);
            b.def_var(sum, total);
        });
    }
    let total = b.use_var(sum);
    b.store_element(total, out, i);
}

/// One long block of integer arithmetic: the twenty rounds of ChaCha.
fn hash(b: &mut FunctionBuilder, Arguments { out, xs, i, .. }: Arguments) {
    let start = b.ins().imul(i, 16);
    let mut words: [Value; 16] =
        std::array::from_fn(|k| load_at(b, Type::I32, xs, start, k as i32));
    for (round, column) in (0..20).flat_map(|round| (0..4).map(move |column| (round, column))) {
        let [p, q, r, s] = [0, 1, 2, 3].map(|row| 4 * row + (column + round % 2 * row) % 4);
        for (sum, addend, mixed, turn) in [(p, q, s, 16), (r, s, q, 12), (p, q, s, 8), (r, s, q, 7)]
        {
            words[sum] = b.ins().iadd(words[sum], words[addend]);
            let both = b.ins().bxor(words[mixed], words[sum]);
            words[mixed] = b.ins().funnel_left(both, both, turn);
        }
    }
    for (k, word) in (0..).zip(words) {
        let at = b.ins().iadd(start, k);
        b.store_element(word, out, at);
    }
}

/// An 8 by 8 tile of a product in registers, with sixteen steps in each trip of its loop.
fn matmul(b: &mut FunctionBuilder, Arguments { out, xs, ys, count, i }: Arguments) {
    let sums = [Type::F32; 64].map(|ty| b.declare_var(ty));
    sums.iter().for_each(|&sum| b.def_var(sum, 0.0));
    let start = b.ins().imul(i, 64);
    b.for_range(0, count, 128, |b, trip| {
        let start = b.ins().iadd(start, trip);
        for step in 0..16 {
            let [row, column] = [xs, ys].map(|matrix| {
                std::array::from_fn::<_, 8, _>(|k| {
                    load_at(b, Type::F32, matrix, start, 8 * step + k as i32)
                })
            });
            for (k, &sum) in sums.iter().enumerate() {
                let so_far = b.use_var(sum);
                let total = b.ins().fma(row[k / 8], column[k % 8], so_far);
                b.def_var(sum, total);
            }
        }
    });
    for (k, sum) in (0..).zip(sums) {
        let (total, at) = (b.use_var(sum), b.ins().iadd(start, k));
        b.store_element(total, out, at);
    }
}
