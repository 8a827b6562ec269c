//! One cubin.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::elf::Contents;
use super::{Function, SourceLine};
use crate::metrics::Image;
use crate::{CubinCrc, Error, Result, spelling};

/// A module's machine code, for Volta or a later GPU. Clones share their bytes.
#[derive(Clone, Serialize, Deserialize)]
#[serde(into = "SavedCubin", try_from = "SavedCubin")]
pub struct Cubin {
    crc: CubinCrc,
    shared: Arc<Shared>,
}

struct Shared {
    image: Image,
    contents: Contents,
}

impl Shared {
    fn read(bytes: &[u8]) -> Result<Arc<Self>> {
        let image = Image::copy_of(bytes);
        let contents =
            Contents::read(image.bytes()).map_err(|reason| Error::BadCubin { reason })?;
        Ok(Arc::new(Self { image, contents }))
    }
}

impl Cubin {
    /// Takes what `nvcc --cubin` writes. A file that is cut short, or is no cubin at
    /// all, gets an error that says so.
    pub fn new(bytes: impl AsRef<[u8]>) -> Result<Self> {
        let shared = Shared::read(bytes.as_ref())?;
        Ok(Self {
            crc: crc_of(shared.image.bytes())?,
            shared,
        })
    }

    /// Returns the file, which `nvdisasm` can turn into text.
    pub fn bytes(&self) -> &[u8] {
        self.shared.image.bytes()
    }

    /// Returns the checksum by which an [`Address`](super::Address) refers to the cubin. CUPTI
    /// makes it from the size and a few dozen of the bytes, so a small change may not show in it.
    #[doc(alias = "cuptiGetCubinCrc")]
    pub fn crc(&self) -> CubinCrc {
        self.crc
    }

    /// Returns the cubin's functions, in order of name.
    pub fn functions(&self) -> &[Function] {
        &self.shared.contents.functions
    }

    /// Returns the line that the instruction `offset` bytes into `function` was compiled from, or
    /// `None` if the instruction has no line, or if the function has no instruction there.
    ///
    /// This method fails if the cubin was built without line information. The answer is that of
    /// `cuptiGetSassToSourceCorrelation`, which is not called, since it crashes on a damaged cubin.
    #[doc(alias = "cuptiGetSassToSourceCorrelation")]
    pub fn source_line(&self, function: &str, offset: u64) -> Result<Option<SourceLine>> {
        Ok(self.inlined_lines(function, offset)?.next())
    }

    /// Does what [`source_line`](Self::source_line) does, but for code that was inlined from CUDA's
    /// headers or from an installed package, returns the line of your own that called that code.
    pub fn own_source_line(&self, function: &str, offset: u64) -> Result<Option<SourceLine>> {
        let mut outermost = None;
        for line in self.inlined_lines(function, offset)? {
            if !line.is_in_library() {
                return Ok(Some(line));
            }
            outermost = Some(line);
        }
        Ok(outermost)
    }

    /// Returns an instruction's line, and then each line into which that one was inlined.
    fn inlined_lines(
        &self,
        function: &str,
        offset: u64,
    ) -> Result<impl Iterator<Item = SourceLine>> {
        let Some(found) = self
            .functions()
            .iter()
            .find(|other| other.name() == function)
        else {
            return Err(Error::UnknownFunctionInCubin {
                name: function.to_owned(),
                nearest: spelling::nearest(function, self.functions().iter().map(Function::name)),
            });
        };
        let Some(line_table) = &self.shared.contents.line_table else {
            return Err(Error::NoLineInfo {
                function: function.to_owned(),
            });
        };
        let address = found.address_of(offset).into_iter();
        Ok(address.flat_map(|address| line_table.find(address)))
    }
}

impl fmt::Debug for Cubin {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        (f.debug_struct("Cubin"))
            .field("crc", &self.crc)
            .field("functions", &self.functions())
            .finish_non_exhaustive()
    }
}

/// A cubin in a capture. The checksum is saved too, since only CUPTI can work it out.
#[derive(Serialize, Deserialize)]
struct SavedCubin {
    crc: CubinCrc,
    #[serde(with = "hex")]
    bytes: Vec<u8>,
}

impl From<Cubin> for SavedCubin {
    fn from(cubin: Cubin) -> Self {
        Self {
            crc: cubin.crc,
            bytes: cubin.bytes().to_vec(),
        }
    }
}

impl TryFrom<SavedCubin> for Cubin {
    type Error = Error;

    fn try_from(SavedCubin { crc, bytes }: SavedCubin) -> Result<Self> {
        let shared = Shared::read(&bytes)?;
        Ok(Self { crc, shared })
    }
}

pub(crate) fn crc_of(bytes: &[u8]) -> Result<CubinCrc> {
    let mut query = params!(CUpti_GetCubinCrcParams, size through cubinCrc {
        cubin: bytes.as_ptr().cast(),
        cubinSize: bytes.len(),
    });
    // SAFETY: the call only reads some of the bytes, whatever they are, and refuses a size of 0.
    unsafe { cupti!(cuptiGetCubinCrc(&mut query)) }?;
    Ok(CubinCrc(query.cubinCrc))
}
