use rmp::{Marker, encode as msgpack};
use serde::ser::{self, Serialize};

use super::{Depth, EXT_I128, EXT_SOME_NIL, EXT_U128, MAX_DEPTH};
use crate::Error;

const NIL: u8 = Marker::Null.to_u8();
const FIX_EXT_1: u8 = Marker::FixExt1.to_u8();

/// Stays "human readable", serde's default. Serde reads flattened fields and untagged enums in
/// that mode whatever the format says, so the compact form of an IP address would not come back.
pub(super) struct Encoder<'a> {
    out: &'a mut Vec<u8>,
    depth: Depth,
}

#[derive(Clone, Copy)]
enum Container {
    Array,
    Map,
}

impl<'a> Encoder<'a> {
    #[inline]
    pub fn new(out: &'a mut Vec<u8>) -> Self {
        Self { out, depth: Depth(MAX_DEPTH) }
    }

    #[inline]
    fn nested<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        self.depth.enter()?;
        value.serialize(&mut *self)?;
        self.depth.leave();
        Ok(())
    }

    fn wide_integer(&mut self, kind: i8, bytes: [u8; 16]) -> Result<(), Error> {
        written(msgpack::write_ext_meta(self.out, 16, kind))?;
        self.out.extend_from_slice(&bytes);
        Ok(())
    }

    /// A variant with data is a map of one entry. This writes all of it but the data.
    #[inline]
    fn variant(&mut self, name: &str) -> Result<(), Error> {
        self.out.push(Marker::FixMap(1).to_u8());
        written(msgpack::write_str(self.out, name))
    }

    #[inline]
    fn open(&mut self, container: Container, len: Option<usize>) -> Result<Open<'_, 'a>, Error> {
        let outer = Depth(self.depth.0);
        self.depth.enter()?;
        // An unknown length takes the widest header, which `close` fills in.
        let header = len.map_or(Ok(u32::MAX), length)?;
        written(match container {
            Container::Array => msgpack::write_array_len(self.out, header),
            Container::Map => msgpack::write_map_len(self.out, header),
        })?;
        Ok(Open { start: self.out.len(), encoder: self, outer, announced: len, count: 0 })
    }

    #[inline]
    fn open_variant(
        &mut self,
        name: &str,
        container: Container,
        len: usize,
    ) -> Result<Open<'_, 'a>, Error> {
        let outer = Depth(self.depth.0);
        self.depth.enter()?;
        self.variant(name)?;
        Ok(Open { outer, ..self.open(container, Some(len))? })
    }
}

#[inline]
fn written<T, E: std::fmt::Display>(result: Result<T, E>) -> Result<(), Error> {
    result.map(drop).map_err(Error::new)
}

#[inline]
fn length(len: usize) -> Result<u32, Error> {
    len.try_into()
        .map_err(|_| Error::new(format_args!("a length of {len} is over the limit of 2^32 - 1")))
}

macro_rules! integers {
    ($write:ident: $($method:ident($type:ty)),*) => {$(
        #[inline]
        fn $method(self, value: $type) -> Result<(), Error> {
            written(msgpack::$write(self.out, value.into()))
        }
    )*};
}

impl<'e, 'a> ser::Serializer for &'e mut Encoder<'a> {
    type Ok = ();
    type Error = Error;
    type SerializeSeq = Open<'e, 'a>;
    type SerializeTuple = Open<'e, 'a>;
    type SerializeTupleStruct = Open<'e, 'a>;
    type SerializeTupleVariant = Open<'e, 'a>;
    type SerializeMap = Open<'e, 'a>;
    type SerializeStruct = Open<'e, 'a>;
    type SerializeStructVariant = Open<'e, 'a>;

    integers!(write_uint: serialize_u8(u8), serialize_u16(u16), serialize_u32(u32));
    integers!(write_sint: serialize_i8(i8), serialize_i16(i16), serialize_i32(i32), serialize_i64(i64));

    /// Hashes and ids take the widest form, which is quicker in one piece.
    #[inline]
    fn serialize_u64(self, value: u64) -> Result<(), Error> {
        if let Ok(narrow) = u32::try_from(value) {
            return self.serialize_u32(narrow);
        }
        let mut bytes = [Marker::U64.to_u8(); 9];
        bytes[1..].copy_from_slice(&value.to_be_bytes());
        self.out.extend_from_slice(&bytes);
        Ok(())
    }

    fn serialize_u128(self, value: u128) -> Result<(), Error> {
        match u64::try_from(value) {
            Ok(narrow) => self.serialize_u64(narrow),
            Err(_) => self.wide_integer(EXT_U128, value.to_be_bytes()),
        }
    }

    fn serialize_i128(self, value: i128) -> Result<(), Error> {
        match (u128::try_from(value), i64::try_from(value)) {
            (Ok(unsigned), _) => self.serialize_u128(unsigned),
            (_, Ok(narrow)) => self.serialize_i64(narrow),
            _ => self.wide_integer(EXT_I128, value.to_be_bytes()),
        }
    }

    #[inline]
    fn serialize_bool(self, value: bool) -> Result<(), Error> {
        written(msgpack::write_bool(self.out, value))
    }

    #[inline]
    fn serialize_f32(self, value: f32) -> Result<(), Error> {
        written(msgpack::write_f32(self.out, value))
    }

    #[inline]
    fn serialize_f64(self, value: f64) -> Result<(), Error> {
        written(msgpack::write_f64(self.out, value))
    }

    #[inline]
    fn serialize_char(self, value: char) -> Result<(), Error> {
        self.serialize_str(value.encode_utf8(&mut [0; 4]))
    }

    #[inline]
    fn serialize_str(self, value: &str) -> Result<(), Error> {
        length(value.len())?;
        written(msgpack::write_str(self.out, value))
    }

    #[inline]
    fn serialize_bytes(self, value: &[u8]) -> Result<(), Error> {
        length(value.len())?;
        written(msgpack::write_bin(self.out, value))
    }

    #[inline]
    fn serialize_none(self) -> Result<(), Error> {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_some<T: Serialize + ?Sized>(self, value: &T) -> Result<(), Error> {
        let start = self.out.len();
        self.nested(value)?;
        match &mut self.out[start..] {
            [only @ NIL] => {
                *only = FIX_EXT_1;
                self.out.extend_from_slice(&[EXT_SOME_NIL as u8, 1]);
            }
            [FIX_EXT_1, _, somes] => *somes = somes.checked_add(1).ok_or_else(super::too_deep)?,
            _ => {}
        }
        Ok(())
    }

    #[inline]
    fn serialize_unit(self) -> Result<(), Error> {
        self.out.push(NIL);
        Ok(())
    }

    #[inline]
    fn serialize_unit_struct(self, _: &str) -> Result<(), Error> {
        self.serialize_unit()
    }

    #[inline]
    fn serialize_unit_variant(self, _: &str, _: u32, name: &str) -> Result<(), Error> {
        self.serialize_str(name)
    }

    #[inline]
    fn serialize_newtype_struct<T: Serialize + ?Sized>(
        self,
        _: &str,
        value: &T,
    ) -> Result<(), Error> {
        self.nested(value)
    }

    #[inline]
    fn serialize_newtype_variant<T: Serialize + ?Sized>(
        self,
        _: &str,
        _: u32,
        name: &str,
        value: &T,
    ) -> Result<(), Error> {
        self.variant(name)?;
        self.nested(value).map_err(|error| error.in_field(name))
    }

    #[inline]
    fn serialize_seq(self, len: Option<usize>) -> Result<Open<'e, 'a>, Error> {
        self.open(Container::Array, len)
    }

    #[inline]
    fn serialize_tuple(self, len: usize) -> Result<Open<'e, 'a>, Error> {
        self.open(Container::Array, Some(len))
    }

    #[inline]
    fn serialize_tuple_struct(self, _: &str, len: usize) -> Result<Open<'e, 'a>, Error> {
        self.open(Container::Array, Some(len))
    }

    #[inline]
    fn serialize_tuple_variant(
        self,
        _: &str,
        _: u32,
        name: &str,
        len: usize,
    ) -> Result<Open<'e, 'a>, Error> {
        self.open_variant(name, Container::Array, len)
    }

    #[inline]
    fn serialize_map(self, len: Option<usize>) -> Result<Open<'e, 'a>, Error> {
        self.open(Container::Map, len)
    }

    #[inline]
    fn serialize_struct(self, _: &str, len: usize) -> Result<Open<'e, 'a>, Error> {
        self.open(Container::Map, Some(len))
    }

    #[inline]
    fn serialize_struct_variant(
        self,
        _: &str,
        _: u32,
        name: &str,
        len: usize,
    ) -> Result<Open<'e, 'a>, Error> {
        self.open_variant(name, Container::Map, len)
    }
}

/// An array or map whose header is written.
pub(super) struct Open<'e, 'a> {
    encoder: &'e mut Encoder<'a>,
    outer: Depth,
    /// Where the header ends.
    start: usize,
    announced: Option<usize>,
    count: usize,
}

impl Open<'_, '_> {
    #[inline]
    fn element<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        let index = self.count;
        self.count += 1;
        value.serialize(&mut *self.encoder).map_err(|error| error.at_index(index))
    }

    #[inline]
    fn field<T: Serialize + ?Sized>(&mut self, name: &str, value: &T) -> Result<(), Error> {
        self.count += 1;
        name.serialize(&mut *self.encoder)?;
        value.serialize(&mut *self.encoder).map_err(|error| error.in_field(name))
    }

    #[inline]
    fn close(self) -> Result<(), Error> {
        let Self { encoder, outer, start, announced, count } = self;
        encoder.depth = outer;
        match announced {
            None => encoder.out[start - 4..start].copy_from_slice(&length(count)?.to_be_bytes()),
            Some(len) if len != count => return Err(wrong_length(len, count)),
            Some(_) => {}
        }
        Ok(())
    }
}

#[cold]
fn wrong_length(announced: usize, count: usize) -> Error {
    Error::new(format_args!("a `Serialize` impl announced {announced} elements and wrote {count}"))
}

macro_rules! compounds {
    ($($compound:ident::$method:ident($($name:ident)?) => $write:ident,)*) => {$(
        impl ser::$compound for Open<'_, '_> {
            type Ok = ();
            type Error = Error;

            #[inline]
            fn $method<T: Serialize + ?Sized>(&mut self, $($name: &str,)? value: &T) -> Result<(), Error> {
                self.$write($($name,)? value)
            }

            #[inline]
            fn end(self) -> Result<(), Error> {
                self.close()
            }
        }
    )*};
}

compounds! {
    SerializeSeq::serialize_element() => element,
    SerializeTuple::serialize_element() => element,
    SerializeTupleStruct::serialize_field() => element,
    SerializeTupleVariant::serialize_field() => element,
    SerializeStruct::serialize_field(name) => field,
    SerializeStructVariant::serialize_field(name) => field,
}

impl ser::SerializeMap for Open<'_, '_> {
    type Ok = ();
    type Error = Error;

    #[inline]
    fn serialize_key<T: Serialize + ?Sized>(&mut self, key: &T) -> Result<(), Error> {
        self.element(key)
    }

    #[inline]
    fn serialize_value<T: Serialize + ?Sized>(&mut self, value: &T) -> Result<(), Error> {
        value.serialize(&mut *self.encoder)
    }

    #[inline]
    fn end(self) -> Result<(), Error> {
        self.close()
    }
}
