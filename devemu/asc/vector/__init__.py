"""pyasc's vector calls.

Each checks the types of its tensors, as the vendor's library does, and then calls an instruction of `aicore.isa`.
`forms` has what they share: it binds a call's overloaded arguments, and turns its count or its mask into the mask
register, a number of repeats and strides. The other modules have the calls, grouped as their instructions are.
"""
