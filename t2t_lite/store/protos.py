"""Classes of protocol buffers from a schema in text, which any version of the library can use."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format

__all__: list[str] = []


def message_class(name: str, schema: str) -> Any:
    """`schema` is a `FileDescriptorProto`."""
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(schema, descriptor_pb2.FileDescriptorProto(name=f"{name}.proto")))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
