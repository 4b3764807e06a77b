//! Buffers on disk: raw bytes, or NumPy's `.npy`.

use std::io;
use std::path::Path;
use std::str::FromStr;

use npyz::{DType, Endianness, NpyHeader, Order, TypeStr, WriterBuilder};
use wavelift::Error;

use crate::files::{self, Outcome};

/// The type and shape that a buffer has in a `.npy` file.
#[derive(Clone)]
pub struct Layout {
    element: TypeStr,
    shape: Vec<u64>,
}

impl Layout {
    fn new(element: &str, shape: Vec<u64>) -> Self {
        Self { element: element.parse().expect("a type that NumPy knows"), shape }
    }

    fn element_bytes(&self) -> usize {
        self.element.num_bytes().unwrap_or(1)
    }

    pub fn bytes(&self) -> usize {
        self.shape
            .iter()
            .fold(self.element_bytes(), |bytes, &size| bytes.saturating_mul(size as usize))
    }
}

impl FromStr for Layout {
    type Err = String;

    /// Reads `1024` as so many bytes, or `f32[16,16]` as an array.
    fn from_str(text: &str) -> Result<Self, String> {
        let (name, sizes) =
            text.strip_suffix(']').and_then(|text| text.split_once('[')).unwrap_or(("u8", text));
        let shape = sizes.split(',').map(|size| size.trim().parse().ok()).collect::<Option<_>>();
        let element = match name.to_ascii_lowercase().split_at_checked(1) {
            Some((kind @ ("i" | "u"), "8")) => Some(format!("|{kind}1")),
            Some((kind @ ("i" | "u" | "f"), "16")) => Some(format!("<{kind}2")),
            Some((kind @ ("i" | "u" | "f"), "32")) => Some(format!("<{kind}4")),
            Some((kind @ ("i" | "u" | "f"), "64")) => Some(format!("<{kind}8")),
            _ => None,
        };
        let layout = element.zip(shape).map(|(element, shape)| Self::new(&element, shape));
        layout
            .ok_or(format!("`{text}` is neither a count of bytes nor an array such as f32[16,16]"))
    }
}

fn is_npy(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension.eq_ignore_ascii_case("npy"))
}

pub fn read(path: &Path) -> Outcome<(Vec<u8>, Layout)> {
    let file = files::read(path)?;
    if !is_npy(path) {
        let layout = Layout::new("|u1", vec![file.len() as u64]);
        return Ok((file, layout));
    }
    let refuse = |error| Error::new(format!("cannot read `{}`: {error}", path.display()));
    Ok(read_npy(&file).map_err(refuse)?)
}

fn read_npy(mut file: &[u8]) -> io::Result<(Vec<u8>, Layout)> {
    let header = NpyHeader::from_reader(&mut file)?;
    let DType::Plain(element) = header.dtype() else {
        return Err(io::Error::other("its elements are records, not numbers"));
    };
    if element.endianness() == Endianness::Big {
        return Err(io::Error::other("it is big-endian"));
    }
    if header.order() == Order::Fortran && header.shape().len() > 1 {
        return Err(io::Error::other(
            "it is in Fortran order; save `numpy.ascontiguousarray` of it",
        ));
    }
    let layout = Layout { element, shape: header.shape().into() };
    let data =
        file.get(..layout.bytes()).ok_or(io::Error::other("it is shorter than its shape"))?;
    Ok((data.into(), layout))
}

pub fn write(path: &Path, bytes: &[u8], layout: &Layout) -> Outcome {
    if !is_npy(path) {
        return files::write(path, bytes);
    }
    let refuse = |error| Error::new(format!("cannot write `{}`: {error}", path.display()));
    files::write(path, &to_npy(bytes, layout).map_err(refuse)?)
}

fn to_npy(bytes: &[u8], layout: &Layout) -> io::Result<Vec<u8>> {
    let mut file = Vec::new();
    let options = npyz::WriteOptions::new().dtype(DType::Plain(layout.element.clone()));
    let mut writer = options.shape(&layout.shape).writer(&mut file).begin_nd()?;
    writer.extend(bytes.chunks(layout.element_bytes().max(1)).map(Raw))?;
    writer.finish()?;
    Ok(file)
}

/// An element of any type, which is already in the file's byte order.
struct Raw<'a>(&'a [u8]);

impl npyz::Serialize for Raw<'_> {
    type TypeWriter = Self;

    fn writer(_: &DType) -> Result<Self, npyz::DTypeError> {
        Ok(Self(&[]))
    }
}

impl npyz::TypeWrite for Raw<'_> {
    type Value = Self;

    fn write_one<W: io::Write>(&self, mut writer: W, value: &Self) -> io::Result<()> {
        writer.write_all(value.0)
    }
}
