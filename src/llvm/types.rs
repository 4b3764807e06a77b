//! LLVM's types and their layout in an AMD GPU's memory.

use smallvec::SmallVec;

use super::cursor::Mark;
use super::fat_pointers::FAT_POINTER;
use super::names::Names;
use super::{MAX_MEMBERS, MAX_NESTING, MAX_VALUES, Reader, unsupported};
use crate::ir::Type;
use crate::{Error, Result};

/// A type as LLVM has it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Ty {
    /// What one IR value can hold, or `void`.
    Plain(Type),
    /// An index into [`Types::aggregates`].
    Aggregate(u32),
}

/// A type with a name.
#[derive(Clone, Copy, Default)]
pub enum Named {
    #[default]
    Undefined,
    Unread(Mark),
    Read(Ty),
}

/// How much room a type takes.
#[derive(Clone, Copy, Default)]
pub struct Layout {
    /// The distance between elements of an array.
    pub bytes: u64,
    /// The base-2 logarithm of the alignment.
    pub align: u8,
    /// How many IR values a value of the type becomes.
    pub members: u64,
    depth: u32,
}

/// A field of a structure or an element of an array.
#[derive(Clone, Copy)]
pub struct Field {
    pub ty: Ty,
    pub offset: u64,
    /// How many of the aggregate's members come before it.
    pub first_member: u64,
}

#[derive(Clone, Copy)]
enum Shape {
    Array(Ty),
    Structure { first_field: usize },
}

struct Aggregate {
    shape: Shape,
    length: u64,
    layout: Layout,
}

/// The IR types of a value's members, with their offsets in memory.
pub type Members = SmallVec<[(Type, u64); 4]>;

/// No object is larger, so sums and offsets of sizes do not overflow.
const MAX_BYTES: u64 = 1 << 40;

#[derive(Default)]
pub struct Types {
    pub named: Names<Named>,
    aggregates: Vec<Aggregate>,
    fields: Vec<Field>,
}

impl Types {
    pub fn clear(&mut self) {
        self.named.clear(0);
        self.aggregates.clear();
        self.fields.clear();
    }

    #[inline]
    pub fn layout(&self, ty: Ty) -> Layout {
        match ty {
            Ty::Aggregate(index) => self.aggregates[index as usize].layout,
            Ty::Plain(Type::VOID) => Layout::default(),
            Ty::Plain(ty) => {
                let natural = ty.bytes().next_power_of_two();
                let align = if ty.is_vector() { natural } else { natural.min(8) };
                let bytes = ((ty.bytes() + align - 1) & !(align - 1)).into();
                Layout { bytes, align: align.trailing_zeros() as u8, members: 1, depth: 0 }
            }
        }
    }

    /// The type of every element, unless `ty` is a structure.
    pub fn element(&self, ty: Ty) -> Option<Ty> {
        match ty {
            Ty::Plain(ty) => Some(Ty::Plain(ty.lane())),
            Ty::Aggregate(index) => match self.aggregates[index as usize].shape {
                Shape::Array(element) => Some(element),
                Shape::Structure { .. } => None,
            },
        }
    }

    /// A field of an aggregate, if it has so many.
    pub fn field(&self, ty: Ty, position: u64) -> Option<Field> {
        let Ty::Aggregate(index) = ty else { return None };
        let aggregate = &self.aggregates[index as usize];
        (position < aggregate.length).then(|| match aggregate.shape {
            Shape::Structure { first_field } => self.fields[first_field + position as usize],
            Shape::Array(ty) => {
                let Layout { bytes, members, .. } = self.layout(ty);
                Field { ty, offset: position * bytes, first_member: position * members }
            }
        })
    }

    /// How many members a value of the type has, if it is small enough to be a value.
    pub fn member_count(&self, ty: Ty) -> Result<usize> {
        let count = self.layout(ty).members;
        if count > MAX_MEMBERS {
            let error = unsupported(format_args!("a value of more than {MAX_MEMBERS} members"));
            return Err(error.with_help("copy it with `llvm.memcpy`"));
        }
        Ok(count as usize)
    }

    #[inline]
    pub fn members(&self, ty: Ty) -> Result<Members> {
        match ty {
            Ty::Plain(ty) if ty != Type::VOID => Ok(Members::from_buf_and_len([(ty, 0); 4], 1)),
            _ => self.flatten(ty),
        }
    }

    fn flatten(&self, ty: Ty) -> Result<Members> {
        let mut members = Members::with_capacity(self.member_count(ty)?);
        self.collect_members(ty, 0, &mut members);
        Ok(members)
    }

    fn collect_members(&self, ty: Ty, offset: u64, members: &mut Members) {
        match ty {
            _ if self.layout(ty).members == 0 => {}
            Ty::Plain(ty) => members.push((ty, offset)),
            Ty::Aggregate(_) => (0..)
                .map_while(|position| self.field(ty, position))
                .for_each(|field| self.collect_members(field.ty, offset + field.offset, members)),
        }
    }

    fn check_room(&self, more_fields: usize) -> Result<()> {
        if self.aggregates.len() + self.fields.len() + more_fields > MAX_VALUES {
            return Err(Error::new(format!("the types have more than {MAX_VALUES} parts")));
        }
        Ok(())
    }

    fn add(&mut self, shape: Shape, length: u64, layout: Layout) -> Result<Ty> {
        if layout.bytes > MAX_BYTES {
            return Err(unsupported("a type of more than 2^40 bytes"));
        }
        if layout.depth > MAX_NESTING {
            return Err(Error::new(format!("types nest more than {MAX_NESTING} deep")));
        }
        self.check_room(0)?;
        self.aggregates.push(Aggregate { shape, length, layout });
        Ok(Ty::Aggregate(self.aggregates.len() as u32 - 1))
    }

    fn add_array(&mut self, element: Ty, length: u64) -> Result<Ty> {
        let Layout { bytes, align, members, depth } = self.layout(element);
        let (bytes, members) = (bytes.saturating_mul(length), members.saturating_mul(length));
        self.add(Shape::Array(element), length, Layout { bytes, align, members, depth: depth + 1 })
    }

    fn add_structure(&mut self, fields: &[Ty], packed: bool) -> Result<Ty> {
        let shape = Shape::Structure { first_field: self.fields.len() };
        let mut whole = Layout::default();
        for &ty in fields {
            let layout = self.layout(ty);
            let align = if packed { 0 } else { layout.align };
            let offset = whole.bytes.min(2 * MAX_BYTES).next_multiple_of(1 << align);
            self.fields.push(Field { ty, offset, first_member: whole.members });
            whole = Layout {
                bytes: offset + layout.bytes,
                align: whole.align.max(align),
                members: whole.members.saturating_add(layout.members),
                depth: whole.depth.max(layout.depth + 1),
            };
        }
        whole.bytes = whole.bytes.next_multiple_of(1 << whole.align);
        self.add(shape, fields.len() as u64, whole)
    }
}

/// Whether each byte starts a token that cannot be more of a type.
static FOLLOWS_TYPE: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0u8;
    while byte < 128 {
        table[byte as usize] =
            matches!(byte, b'%' | b'@' | b'-' | b'<' | b'[' | b'0'..=b'9' | b'b'..=b'z');
        byte += 1;
    }
    table
};

/// The scalar type that `text` starts with, and the length of its spelling.
#[inline(always)]
fn usual_scalar(text: &[u8]) -> Option<(Type, usize)> {
    Some(match *text {
        [b'i', b'3', b'2', ..] => (Type::I32, 3),
        [b'i', b'6', b'4', ..] => (Type::I64, 3),
        [b'i', b'1', b'6', ..] => (Type::I16, 3),
        [b'i', b'1', ..] => (Type::I1, 2),
        [b'i', b'8', ..] => (Type::I8, 2),
        [b'f', ..] if text.starts_with(b"float") => (Type::F32, 5),
        [b'h', ..] if text.starts_with(b"half") => (Type::F16, 4),
        [b'b', ..] if text.starts_with(b"bfloat") => (Type::BF16, 6),
        [b'd', ..] if text.starts_with(b"double") => (Type::F64, 6),
        [b'p', ..] if let Some(&[space, b')', ..]) = text.strip_prefix(b"ptr addrspace(") => {
            (pointer_into(space)?, 16)
        }
        [b'p', b't', b'r', ..] => (Type::PTR_GENERIC, 3),
        _ => return None,
    })
}

/// The same for a vector, from its lane's type on, which `before` bytes precede.
#[inline(always)]
fn usual_vector(text: &[u8], lanes: u8, before: usize) -> Option<(Type, usize)> {
    let (lane, length) = usual_scalar(text)?;
    (text[length] == b'>' && !lane.is_vector())
        .then_some((lane.by(lanes.into())?, before + length + 1))
}

/// The type of a pointer into the address space with this digit or letter.
#[inline(always)]
fn pointer_into(space: u8) -> Option<Type> {
    Some(match space {
        b'0' | b'P' => Type::PTR_GENERIC,
        b'1' | b'G' => Type::PTR_GLOBAL,
        b'3' => Type::PTR_WORKGROUP,
        b'4' => Type::PTR_CONSTANT,
        b'5' | b'A' => Type::PTR_PRIVATE,
        b'7' => FAT_POINTER,
        b'8' => Type::I32X4,
        _ => return None,
    })
}

impl Reader<'_> {
    /// Reads a type. A function's type gives the type of its result.
    #[inline(never)]
    pub(super) fn ty(&mut self) -> Result<Ty> {
        self.usual_type().map_or_else(|| self.any_type(), |ty| Ok(Ty::Plain(ty)))
    }

    /// Reads the type of a scalar or a vector.
    #[inline(never)]
    pub(super) fn plain_type(&mut self) -> Result<Type> {
        self.inlined_plain_type()
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    pub(super) fn inlined_plain_type(&mut self) -> Result<Type> {
        self.usual_type().map_or_else(|| self.any_plain_type(), Ok)
    }

    /// Reads a common type, if it is spaced as LLVM prints it. Nearly every type is.
    #[cfg_attr(not(debug_assertions), inline(always))]
    fn usual_type(&mut self) -> Option<Type> {
        let window: &[u8; 32] = self.cursor.window()?;
        let (mut ty, mut length) = match *window {
            [b'<', ones @ b'1'..=b'9', b' ', b'x', b' ', ..] => {
                usual_vector(&window[5..], ones - b'0', 5)?
            }
            [b'<', tens @ b'1'..=b'9', ones @ b'0'..=b'9', b' ', b'x', b' ', ..] => {
                usual_vector(&window[6..], 10 * (tens - b'0') + (ones - b'0'), 6)?
            }
            _ => usual_scalar(window)?,
        };
        if window[length] == b'*' {
            (ty, length) = (Type::PTR_GENERIC, length + 1);
        }
        match (window[length], window[length + 1]) {
            (b' ', next) if FOLLOWS_TYPE[next as usize] => self.cursor.step(length + 1),
            (b',', _) => self.cursor.step(length),
            _ => return None,
        }
        Some(ty)
    }

    #[inline(never)]
    fn any_type(&mut self) -> Result<Ty> {
        let ty = self.base_type()?;
        if self.at_type_suffix() { self.type_suffixes(ty) } else { Ok(ty) }
    }

    #[inline(never)]
    fn any_plain_type(&mut self) -> Result<Type> {
        match self.any_type()? {
            Ty::Plain(ty) if ty != Type::VOID => Ok(ty),
            _ => Err(Error::new("a scalar or a vector is needed here")),
        }
    }

    #[cfg_attr(not(debug_assertions), inline(always))]
    fn at_type_suffix(&self) -> bool {
        match self.cursor.peek() {
            b'*' | b'(' => true,
            b'a' => self.cursor.rest().starts_with(b"addrspace("),
            _ => false,
        }
    }

    fn type_suffixes(&mut self, mut ty: Ty) -> Result<Ty> {
        while self.at_type_suffix() {
            if self.cursor.peek() == b'(' {
                self.cursor.skip()?;
            } else {
                ty = Ty::Plain(self.pointer_type()?);
                self.cursor.expect(b'*')?;
            }
        }
        Ok(ty)
    }

    /// Reads an optional `addrspace(N)`, and gives the type of a pointer into that space.
    pub(super) fn pointer_type(&mut self) -> Result<Type> {
        if !self.cursor.eat_word(b"addrspace") {
            return Ok(Type::PTR_GENERIC);
        }
        self.cursor.expect(b'(')?;
        let start = self.cursor;
        let space = match self.cursor.peek() {
            b'"' => self.cursor.string().map(|name| self.cursor.bytes(name))?,
            _ => self.cursor.word(),
        };
        let ty = if let [space] = *space { pointer_into(space) } else { None };
        let ty = ty.ok_or_else(|| start.unsupported("address space"))?;
        self.cursor.expect(b')')?;
        Ok(ty)
    }

    fn base_type(&mut self) -> Result<Ty> {
        let start = self.cursor;
        let cursor = &mut self.cursor;
        Ok(Ty::Plain(match cursor.peek() {
            b'i' if let Some(bits) = cursor.short_number(1) => {
                let ty = u32::try_from(bits).ok().and_then(Type::int);
                ty.ok_or_else(|| start.unsupported("the type"))?
            }
            b'p' if cursor.eat_word(b"ptr") => self.pointer_type()?,
            b'<' | b'[' | b'{' => return self.nested(Self::bracketed_type),
            b'%' => return self.named_type(),
            _ => match cursor.word() {
                b"float" => Type::F32,
                b"half" => Type::F16,
                b"bfloat" => Type::BF16,
                b"double" => Type::F64,
                b"void" | b"token" => Type::VOID,
                b"fp128" | b"x86_fp80" | b"ppc_fp128" | b"opaque" | b"target" | b"metadata" => {
                    return Err(start.unsupported("the type"));
                }
                _ => return Err(start.expected("a type")),
            },
        }))
    }

    fn named_type(&mut self) -> Result<Ty> {
        let name = self.cursor.name(b'%')?;
        // What a typed pointer points to does not matter, and may be the type being defined.
        if self.at_type_suffix() && self.cursor.peek() != b'(' {
            return Ok(Ty::Plain(Type::VOID));
        }
        let id = self.types.named.intern(self.cursor.text(), name);
        let ty = match self.types.named[id] {
            Named::Read(ty) => ty,
            Named::Unread(mark) => self.visit(mark, Self::type_definition)?,
            Named::Undefined => return Err(self.undefined('%', name)),
        };
        self.types.named[id] = Named::Read(ty);
        Ok(ty)
    }

    /// A structure and its name are one level of nesting.
    fn type_definition(&mut self) -> Result<Ty> {
        if matches!(self.cursor.rest(), [b'{', ..] | [b'<', b'{', ..]) {
            return self.bracketed_type();
        }
        self.ty()
    }

    fn bracketed_type(&mut self) -> Result<Ty> {
        let angled = self.cursor.eat(b'<');
        let ty = if self.cursor.eat(b'{') {
            let mut fields = SmallVec::<[Ty; 8]>::new();
            while !self.cursor.eat(b'}') {
                if !fields.is_empty() {
                    self.cursor.expect(b',')?;
                }
                fields.push(self.ty()?);
                self.types.check_room(fields.len())?;
            }
            self.types.add_structure(&fields, angled)?
        } else if angled {
            Ty::Plain(self.vector_type()?)
        } else {
            self.cursor.expect(b'[')?;
            let length = self.cursor.number()?;
            self.cursor.expect_word(b"x")?;
            let element = self.ty()?;
            self.cursor.expect(b']')?;
            self.types.add_array(element, length)?
        };
        if angled {
            self.cursor.expect(b'>')?;
        }
        Ok(ty)
    }

    fn vector_type(&mut self) -> Result<Type> {
        let lanes = self.cursor.number()?;
        self.cursor.expect_word(b"x")?;
        let lane = self.plain_type()?;
        let ty = u32::try_from(lanes).ok().and_then(|lanes| lane.by(lanes));
        ty.filter(|_| !lane.is_vector()).ok_or_else(|| {
            unsupported(format_args!("a vector of {lanes} lanes of `{lane}`"))
                .with_help(format!("vectors have 1 to {} scalar lanes", Type::MAX_LANES))
        })
    }
}
