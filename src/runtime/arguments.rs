//! Kernel arguments, checked against the metadata and packed.

use std::sync::Arc;

use smallvec::SmallVec;

use super::{Buffer, Device, Launch, Plain};
use crate::object::{self, ArgumentKind, DescriptorField, Kernel};
use crate::{Error, Result};

/// What is passed for one parameter. Numbers, arrays of them and `&Buffer`s convert with `into`.
#[derive(Clone)]
pub struct Argument<'a>(Passed<'a>);

#[derive(Clone)]
enum Passed<'a> {
    Value(SmallVec<[u8; 16]>),
    Buffer(&'a Device, u64),
    Lds(u32),
}

impl Argument<'_> {
    /// A value given by its bytes in memory order, such as a structure.
    pub fn bytes(bytes: &[u8]) -> Self {
        Self(Passed::Value(bytes.into()))
    }

    /// So many bytes of LDS, for an OpenCL `local` pointer.
    pub fn lds(bytes: u32) -> Self {
        Self(Passed::Lds(bytes))
    }

    /// The parameter that it would suit, after `end` bytes of others.
    fn natural_parameter(&self, end: usize) -> object::Argument {
        let (size, kind) = match &self.0 {
            Passed::Value(bytes) => (bytes.len() as u32, ArgumentKind::Value),
            Passed::Buffer(..) => (8, ArgumentKind::GlobalBuffer),
            Passed::Lds(_) => (4, ArgumentKind::DynamicLds { align: 16 }),
        };
        let offset = (end as u32).next_multiple_of(1 << size.trailing_zeros().min(3));
        object::Argument { name: String::new(), offset, size, kind }
    }
}

impl<T: Plain> From<T> for Argument<'_> {
    fn from(value: T) -> Self {
        let mut bytes = SmallVec::new();
        value.put(&mut bytes);
        Self(Passed::Value(bytes))
    }
}

impl<'a, T: Plain> From<&'a Buffer<T>> for Argument<'a> {
    fn from(buffer: &'a Buffer<T>) -> Self {
        Self(Passed::Buffer(&buffer.device, buffer.address()))
    }
}

impl<T: Plain> Buffer<T> {
    /// It, as an argument.
    pub fn arg(&self) -> Argument<'_> {
        self.into()
    }

    /// Its elements from `index` on, as an argument.
    pub fn arg_from(&self, index: usize) -> Result<Argument<'_>> {
        let address = self.address_of(index.saturating_mul(T::BYTES), 0)?;
        Ok(Argument(Passed::Buffer(&self.device, address)))
    }
}

/// The most bytes of arguments.
const MAX_KERNARG: u64 = 1 << 20;

pub(super) fn check_shape(kernel: &Kernel, launch: &Launch) -> Result<()> {
    let Launch { grid, block, .. } = *launch;
    if grid.iter().zip(block).any(|(groups, size)| groups.checked_mul(size).is_none()) {
        return Err(Error::new("a grid has fewer than 2^32 work-items along each axis"));
    }
    let Some(metadata) = &kernel.metadata else { return Ok(()) };
    if let Some(required) = metadata.required_workgroup_size.filter(|&required| required != block) {
        return Err(Error::new(format!("the workgroup must be {required:?}, not {block:?}")));
    }
    let (items, most) =
        (block.map(u128::from).iter().product::<u128>(), metadata.max_workgroup_size);
    if items > most.into() {
        return Err(Error::new(format!(
            "it was compiled for workgroups of at most {most} work-items, not {items}"
        )));
    }
    if u64::from(metadata.kernarg_size) > MAX_KERNARG {
        return Err(Error::new("its arguments take more than 1 MiB"));
    }
    Ok(())
}

fn explicit_parameters(kernel: &Kernel) -> impl Iterator<Item = &object::Argument> + Clone {
    let listed = kernel.metadata.iter().flat_map(|metadata| &metadata.arguments);
    listed.filter(|parameter| !matches!(parameter.kind, ArgumentKind::Hidden(_)))
}

/// Checks the size of packed arguments, which may be padded as a structure's is.
pub(super) fn without_padding<'a>(kernel: &Kernel, packed: &'a [u8]) -> Result<&'a [u8]> {
    let Some(metadata) = &kernel.metadata else { return Ok(packed) };
    let ends = explicit_parameters(kernel).map(|p| p.offset as usize + p.size as usize);
    let (end, given) = (ends.max().unwrap_or(0), packed.len());
    if !(end..=end.next_multiple_of(metadata.kernarg_align.max(8) as usize)).contains(&given) {
        return Err(Error::new(format!("its arguments take {end} bytes, not {given}")));
    }
    Ok(&packed[..end])
}

/// The bytes of the explicit arguments. LDS arguments are added to the launch's dynamic LDS. A
/// kernel with no metadata takes whatever it is given, naturally aligned.
pub(super) fn pack(
    kernel: &Kernel,
    device: &Device,
    arguments: &[Argument],
    launch: &mut Launch,
) -> Result<Vec<u8>> {
    let mut parameters = explicit_parameters(kernel);
    let (wanted, given) = (parameters.clone().count(), arguments.len());
    if kernel.metadata.is_some() && wanted != given {
        return Err(Error::new(format!("it takes {wanted} arguments, not {given}")));
    }
    let fixed_lds = kernel.descriptor.get(DescriptorField::LDS_BYTES);
    let mut kernarg = Vec::new();
    for (argument, number) in arguments.iter().zip(1..) {
        let natural = argument.natural_parameter(kernarg.len());
        let parameter = parameters.next().unwrap_or(&natural);
        let refuse = |why: String| {
            let name = Some(&parameter.name).filter(|name| !name.is_empty());
            let name = name.map(|name| format!(" (`{name}`)")).unwrap_or_default();
            Err(Error::new(format!("argument {number}{name} {why}")))
        };
        let bytes: SmallVec<[u8; 16]> = match (&argument.0, parameter.kind) {
            (Passed::Lds(size), ArgumentKind::DynamicLds { align }) => {
                let used = u64::from(fixed_lds) + u64::from(launch.dynamic_lds);
                let start = used.next_multiple_of(align.max(1).into());
                let dynamic = start + u64::from(*size) - u64::from(fixed_lds);
                launch.dynamic_lds = dynamic.try_into().unwrap_or(u32::MAX);
                (start as u32).to_le_bytes()[..].into()
            }
            (_, ArgumentKind::DynamicLds { .. }) => return refuse("must be a size of LDS".into()),
            (Passed::Lds(_), _) => return refuse("is no pointer to LDS".into()),
            (Passed::Buffer(owner, _), _) if !Arc::ptr_eq(&owner.driver, &device.driver) => {
                return refuse("is a buffer of another device".into());
            }
            (Passed::Buffer(_, address), ArgumentKind::GlobalBuffer) => {
                address.to_le_bytes()[..].into()
            }
            (Passed::Buffer(..), _) => {
                return refuse(format!(
                    "must be a value of {} bytes, not a buffer",
                    parameter.size
                ));
            }
            (Passed::Value(bytes), ArgumentKind::GlobalBuffer) if bytes.len() != 8 => {
                return refuse("must be a buffer, or the 8 bytes of an address".into());
            }
            (Passed::Value(bytes), _) => bytes.clone(),
        };
        let (start, size) = (parameter.offset as usize, parameter.size as usize);
        if bytes.len() != size {
            return refuse(format!("must have {size} bytes, not {}", bytes.len()));
        }
        if (start + size) as u64 > MAX_KERNARG {
            return refuse("lies beyond 1 MiB".into());
        }
        kernarg.resize(kernarg.len().max(start + size), 0);
        kernarg[start..start + size].copy_from_slice(&bytes);
    }
    Ok(kernarg)
}
