"""Builds protobuf message classes at run time. Generated code would pin the library's version."""

from typing import Any

from google.protobuf import descriptor_pb2, descriptor_pool, message_factory, text_format


def message_class(name: str, schema: str) -> Any:
    """Returns the class `name` of `schema`, a `FileDescriptorProto` in text format."""
    pool = descriptor_pool.DescriptorPool()
    pool.Add(text_format.Parse(schema, descriptor_pb2.FileDescriptorProto(name=f"{name}.proto")))
    return message_factory.GetMessageClass(pool.FindMessageTypeByName(name))
