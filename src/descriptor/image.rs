//! Descriptors of linear images.

use super::{Format, Select, bits};
use crate::target::Generation;
use crate::{Error, Result};

/// The shape of an image, numbered as in an image instruction's `dim` field.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Dimension {
    /// x.
    D1,
    /// x, y.
    D2,
    /// x, y, z.
    D3,
    /// x, y, face.
    Cube,
    /// x, slice.
    D1Array,
    /// x, y, slice.
    D2Array,
    /// x, y, sample.
    D2Msaa,
    /// x, y, slice, sample.
    D2ArrayMsaa,
}

use Dimension::{Cube, D1, D1Array, D2, D2Array, D2ArrayMsaa, D2Msaa, D3};

impl Dimension {
    /// The dimension with this number, of which three bits count.
    pub fn from_code(code: u32) -> Self {
        [D1, D2, D3, Cube, D1Array, D2Array, D2Msaa, D2ArrayMsaa][code as usize & 7]
    }

    /// For each coordinate, which of x, y, slice and sample it gives.
    pub fn axes(self) -> &'static [usize] {
        match self {
            D1 => &[0],
            D2 => &[0, 1],
            D3 | Cube | D2Array => &[0, 1, 2],
            D1Array => &[0, 2],
            D2Msaa => &[0, 1, 3],
            D2ArrayMsaa => &[0, 1, 2, 3],
        }
    }
}

/// The tile mode that drivers for gfx7 and gfx8 give to linear images.
const LINEAR_TILE_INDEX: u32 = 8;

/// The eight dwords that describe a linear image with one mip level.
///
/// Rows follow each other at [`Self::pitch`], and slices follow each other without a gap. Real
/// multisampled images are always tiled; here the samples of a texel lie side by side.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct ImageDescriptor {
    /// The address, a multiple of 256.
    pub base: u64,
    /// The shape.
    pub dimension: Dimension,
    /// The format of a texel.
    pub format: Format,
    /// The source of each result of a load.
    pub select: [Select; 4],
    /// Width, height, slices and samples; 1 where the shape has no such axis.
    pub extent: [u32; 4],
    /// Texels from one row to the next.
    pub pitch: u32,
}

impl ImageDescriptor {
    /// An image with one size for each of the dimension's coordinates, and rows padded to 256
    /// bytes.
    pub fn new(base: u64, dimension: Dimension, format: Format, sizes: &[u32]) -> Result<Self> {
        let axes = dimension.axes();
        if sizes.len() != axes.len() {
            let message = format!("this image takes {} sizes, not {}", axes.len(), sizes.len());
            return Err(Error::new(message));
        }
        let mut extent = [1; 4];
        for (&axis, &size) in axes.iter().zip(sizes) {
            let (name, most) =
                [("width", 16384), ("height", 16384), ("depth", 8192), ("sample count", 16)][axis];
            if !(1..=most).contains(&size) {
                return Err(Error::new(format!("an image's {name} is 1 to {most}, not {size}")));
            }
            extent[axis] = size;
        }
        if !extent[3].is_power_of_two() {
            return Err(Error::new("an image's sample count is a power of two"));
        }
        if !base.is_multiple_of(256) {
            return Err(Error::new("an image's address is a multiple of 256"));
        }
        let pitch = padded_pitch(extent[0], format);
        Ok(Self { base, dimension, format, select: Select::IDENTITY, extent, pitch })
    }

    /// Bytes that the image takes.
    pub fn bytes(&self) -> u64 {
        let [_, height, slices, samples] = self.extent;
        [self.pitch, height, slices, samples, self.format.bytes()].map(u64::from).iter().product()
    }

    /// The address of the texel at x, y, slice and sample, or `None` if it is out of range.
    pub fn locate(&self, position: [u32; 4]) -> Option<u64> {
        let inside = position.iter().zip(&self.extent).all(|(at, size)| at < size);
        let [x, y, slice, sample] = position.map(u64::from);
        let [_, height, _, samples] = self.extent.map(u64::from);
        inside.then(|| {
            let texel = ((slice * height + y) * u64::from(self.pitch) + x) * samples + sample;
            self.base + texel * u64::from(self.format.bytes())
        })
    }

    /// The descriptor's dwords.
    pub fn encode(&self, generation: Generation) -> [u32; 8] {
        let [width, height, slices, _] = self.extent.map(|size| size.saturating_sub(1));
        let (format, pitch) = (self.format.code(generation), self.pitch.saturating_sub(1));
        let mut words = [0; 8];
        words[0] = (self.base >> 8) as u32;
        words[1] = (self.base >> 40) as u32 & 0xff;
        words[3] = Select::encode(self.select) | (8 + self.dimension as u32) << 28;
        words[3] |= self.extent[3].max(1).ilog2() << last_level_bit(generation);
        words[4] = slices;
        if generation < Generation::Gfx10 {
            words[1] |= (format & 15) << 20 | (format >> 4) << 26;
            words[2] = width | height << 14;
            words[4] |= pitch << 13;
        } else {
            words[1] |= format << if generation == Generation::Gfx12 { 17 } else { 20 };
            words[1] |= width << 30;
            words[2] = width >> 2 | height << 14 | u32::from(generation == Generation::Gfx10) << 31;
            if self.dimension == D2 && self.pitch != padded_pitch(self.extent[0], self.format) {
                words[4] = pitch;
            }
        }
        if generation < Generation::Gfx9 {
            words[3] |= LINEAR_TILE_INDEX << 20;
            words[5] = if self.dimension == D3 { 0 } else { slices << 13 };
        }
        words
    }

    /// Reads a descriptor, and refuses what is not a linear image.
    pub fn decode(generation: Generation, words: [u32; 8]) -> Result<Self> {
        let refuse = |what: String| Err(Error::new(format!("the image descriptor {what}")));
        if words[3] >> 31 == 0 {
            return refuse(format!("has type {}, which is no image", words[3] >> 28));
        }
        let tiling = bits(words[3], 20, 5);
        if tiling != if generation < Generation::Gfx9 { LINEAR_TILE_INDEX } else { 0 } {
            return refuse(format!("is tiled (mode {tiling}); only linear images are supported"));
        }
        let code = match generation {
            Generation::Gfx10 => bits(words[1], 20, 9),
            Generation::Gfx11 => bits(words[1], 20, 8),
            Generation::Gfx12 => bits(words[1], 17, 8),
            _ => bits(words[1], 20, 4) | bits(words[1], 26, 4) << 4 | bits(words[1], 24, 2) << 8,
        };
        let format = Format::from_code(generation, code)?;
        let dimension = Dimension::from_code(words[3] >> 28);
        let last_level = bits(words[3], last_level_bit(generation), 4);
        if last_level != 0 && !dimension.axes().contains(&3) {
            return refuse("has mip levels; only one level is supported".into());
        }
        let depth = bits(words[4], 0, 13) + 1;
        let (width, pitch) = if generation < Generation::Gfx10 {
            (bits(words[2], 0, 14) + 1, bits(words[4], 13, 14) + 1)
        } else {
            let width = (words[1] >> 30 | bits(words[2], 0, 12) << 2) + 1;
            // A plain 2D image has no slices, so that field may hold a pitch.
            let given = Some(bits(words[4], 0, 14) + 1).filter(|&p| dimension == D2 && p > 1);
            (width, given.unwrap_or(padded_pitch(width, format)))
        };
        let sizes = [width, bits(words[2], 14, 14) + 1, depth, 1 << last_level];
        let extent =
            std::array::from_fn(
                |axis| {
                    if dimension.axes().contains(&axis) { sizes[axis] } else { 1 }
                },
            );
        let base = u64::from(words[0]) << 8 | u64::from(words[1] & 0xff) << 40;
        Ok(Self { base, dimension, format, select: Select::decode(words[3]), extent, pitch })
    }
}

/// Where the last mip level is kept, or in a multisampled image the logarithm of the samples.
fn last_level_bit(generation: Generation) -> u32 {
    if generation == Generation::Gfx12 { 15 } else { 16 }
}

fn padded_pitch(width: u32, format: Format) -> u32 {
    width.next_multiple_of(256 >> format.bytes().trailing_zeros())
}

#[cfg(test)]
mod tests {
    use super::*;
    use Generation::*;

    #[test]
    fn descriptors_round_trip_and_tiled_ones_are_refused() {
        for generation in [Gfx7, Gfx8, Gfx9, Gfx10, Gfx11, Gfx12] {
            for dimension in (0..8).map(Dimension::from_code) {
                let sizes = &[70, 8, 4, 2][..dimension.axes().len()];
                let image = ImageDescriptor::new(3 << 39, dimension, Format::F32, sizes).unwrap();
                let mut words = image.encode(generation);
                assert_eq!(ImageDescriptor::decode(generation, words), Ok(image));
                assert_eq!(
                    image.locate([69, 0, 0, 0]).is_some(),
                    image.locate([70, 0, 0, 0]).is_none()
                );
                words[3] |= 1 << 20;
                assert!(
                    ImageDescriptor::decode(generation, words)
                        .unwrap_err()
                        .message
                        .contains("tiled")
                );
            }
        }
    }
}
