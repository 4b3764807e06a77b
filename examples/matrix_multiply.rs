//! Multiplies square matrices, a tile at a time through workgroup memory. The size is known when
//! the kernel is built, as it would be in a JIT.

use wavelift::ir::{Axis, FunctionBuilder, Module, Type, Value};
use wavelift::runtime::{Device, Launch};
use wavelift::{Compiler, Options, Result};

/// The side of a tile, and of a workgroup. It divides the size of the matrices.
const TILE: u32 = 16;

/// The position of an element in a matrix that is stored by rows.
fn index(b: &mut FunctionBuilder, row: Value, column: Value, width: u32) -> Value {
    let start = b.ins().imul(row, width);
    b.ins().iadd(start, column)
}

fn build(size: u32) -> Result<Module> {
    let mut module = Module::default();
    let tiles = ["left_tile", "right_tile"]
        .map(|name| module.add_workgroup_memory(name, Type::F32, TILE * TILE));
    let mut b = FunctionBuilder::kernel(&mut module, "multiply", &[Type::PTR_GLOBAL; 3]);
    b.attributes().workgroup_size = Some([TILE, TILE, 1]);
    let [product, left, right] = [0, 1, 2].map(|position| b.param(position));
    let [left_tile, right_tile] = tiles.map(|tile| b.ins().global_addr(tile));
    let [x, y] = [Axis::X, Axis::Y].map(|axis| b.ins().workitem_id(axis));
    let [column, row] = [Axis::X, Axis::Y].map(|axis| b.global_id(axis));

    let sum = b.declare_var(Type::F32);
    b.def_var(sum, 0.0);
    b.for_range(0, size, TILE, |b, start| {
        // Each work-item fetches one element of each tile, and then reads a row and a column.
        let (along, down) = (b.ins().iadd(start, x), b.ins().iadd(start, y));
        let own = index(b, y, x, TILE);
        for (matrix, tile, row, column) in
            [(left, left_tile, row, along), (right, right_tile, down, column)]
        {
            let at = index(b, row, column, size);
            let element = b.load_element(Type::F32, matrix, at);
            b.store_element(element, tile, own);
        }
        b.sync_workgroup();
        b.for_range(0, TILE, 1, |b, k| {
            let (in_row, in_column) = (index(b, y, k, TILE), index(b, k, x, TILE));
            let p = b.load_element(Type::F32, left_tile, in_row);
            let q = b.load_element(Type::F32, right_tile, in_column);
            let so_far = b.use_var(sum);
            let next = b.ins().fma(p, q, so_far);
            b.def_var(sum, next);
        });
        b.sync_workgroup();
    });
    let (total, at) = (b.use_var(sum), index(&mut b, row, column, size));
    b.store_element(total, product, at);
    b.ins().return_(&[]);
    b.finish()?;
    Ok(module)
}

fn main() -> Result<()> {
    const SIZE: usize = 48;
    let device = Device::simulator();
    let object = Compiler::new().compile(&build(SIZE as u32)?, &Options::new(device.target()))?;
    let kernel = device.load(&object.bytes)?.kernel("multiply")?;

    // Small integers, so that the sums are exact.
    let matrix = |period| Vec::from_iter((0..SIZE * SIZE).map(|i| (i % period) as f32 - 3.0));
    let (left, right) = (matrix(7), matrix(11));
    let inputs = [device.upload(&left)?, device.upload(&right)?];
    let product = device.zeroed::<f32>(SIZE * SIZE)?;
    let tiles = SIZE as u32 / TILE;
    let launch = Launch::new([tiles, tiles, 1], [TILE, TILE, 1]);
    kernel.launch(launch, &[product.arg(), inputs[0].arg(), inputs[1].arg()])?;

    for (i, found) in product.download()?.into_iter().enumerate() {
        let (row, column) = (i / SIZE, i % SIZE);
        let terms = (0..SIZE).map(|k| left[row * SIZE + k] * right[k * SIZE + column]);
        assert_eq!(found, terms.sum::<f32>(), "at row {row}, column {column}");
    }
    let used = &object.kernels[0];
    println!(
        "{SIZE} x {SIZE} is right, with {} VGPRs and {} bytes of LDS",
        used.vgprs, used.lds_bytes
    );
    Ok(())
}

#[test]
fn runs() -> Result<()> {
    main()
}
