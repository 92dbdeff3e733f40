//! A SPIR-V pass that replaces storage buffers with texel buffers, for software devices.
//!
//! Lavapipe loads from a storage buffer in a loop over lanes, but loads texels for all lanes at once.

use std::collections::{BTreeMap, HashMap};

use anyhow::{Context, Result, anyhow, bail, ensure};
use rspirv::binary::Assemble;
use rspirv::dr::{Builder, Instruction, Operand, load_words};
use rspirv::spirv::{Capability, Decoration, Dim, ImageFormat, Op, StorageClass, Word};

/// The IDs of a converted variable and of its types.
#[derive(Clone, Copy)]
struct TexelBuffer {
    variable: Word,
    image_type: Word,
    channel_type: Word,
    texel_type: Word,
    /// Whether an element fills all four channels of a texel, or only the first.
    is_vector: bool,
}

struct Rewriter {
    builder: Builder,
    /// For each pointer into a converted variable, the indices of its access chain.
    pointers: HashMap<Word, (TexelBuffer, Vec<Word>)>,
    /// The rewritten instructions of the current block.
    output: Vec<Instruction>,
}

/// Returns the new code and the format of each buffer, in binding order. Fails on any unsupported access.
pub fn rebind_as_texel_buffers(code: &[u32]) -> Result<(Vec<u32>, Vec<ImageFormat>)> {
    let mut module = load_words(code).map_err(|error| anyhow!("invalid SPIR-V: {error}"))?;
    let mut functions = std::mem::take(&mut module.functions);
    let is_storage_buffer = |instruction: &mut Instruction| {
        instruction.class.opcode == Op::Variable && instruction.operands[0] == StorageClass::StorageBuffer.into()
    };
    let variables: Vec<_> = module.types_global_values.extract_if(.., is_storage_buffer).collect();
    ensure!(!variables.is_empty(), "the SPIR-V has no storage buffer");

    let mut rewriter = Rewriter { builder: Builder::new_from_module(module), pointers: HashMap::new(), output: vec![] };
    rewriter.builder.capability(Capability::ImageBuffer);
    let formats: BTreeMap<_, _> = (variables.iter())
        .map(|variable| rewriter.convert_variable(variable).context("a storage buffer is not a bound array"))
        .collect::<Result<_>>()?;
    for block in functions.iter_mut().flat_map(|function| &mut function.blocks) {
        block.instructions.drain(..).try_for_each(|instruction| rewriter.rewrite_instruction(instruction))?;
        block.instructions = std::mem::take(&mut rewriter.output);
    }
    let mut module = rewriter.builder.module();
    module.functions = functions;
    Ok((module.assemble(), formats.into_values().collect()))
}

impl Rewriter {
    /// Declares `variable` again as an image, and returns its binding and its format.
    fn convert_variable(&mut self, variable: &Instruction) -> Option<(u32, ImageFormat)> {
        let (id, module) = (variable.result_id?, self.builder.module_ref());
        let find_type = |id| module.types_global_values.iter().find(|instruction| instruction.result_id == Some(id));
        let get_inner_type = |outer: &Instruction| find_type(outer.operands.last()?.id_ref_any()?);
        // A pointer to a struct whose one member is an array.
        let element = get_inner_type(get_inner_type(get_inner_type(find_type(variable.result_type?)?)?)?)?;
        let format = match (element.class.opcode, element.operands.get(1)) {
            (Op::TypeVector, Some(Operand::LiteralBit32(4))) => ImageFormat::Rgba32ui,
            (Op::TypeInt, Some(Operand::LiteralBit32(1))) => ImageFormat::R32i,
            (Op::TypeInt | Op::TypeFloat, _) => ImageFormat::R32ui,
            _ => return None,
        };
        let binding = module.annotations.iter().find_map(|annotation| match annotation.operands[..] {
            [Operand::IdRef(target), Operand::Decoration(Decoration::Binding), Operand::LiteralBit32(binding)] => {
                (target == id).then_some(binding)
            }
            _ => None,
        })?;

        let builder = &mut self.builder;
        let channel_type = builder.type_int(32, u32::from(format == ImageFormat::R32i));
        let texel_type = builder.type_vector(channel_type, 4);
        let image_type = builder.type_image(channel_type, Dim::DimBuffer, 0, 0, 0, 2, format, None);
        let pointer_type = builder.type_pointer(None, StorageClass::UniformConstant, image_type);
        builder.variable(pointer_type, Some(id), StorageClass::UniformConstant, None);
        let is_vector = format == ImageFormat::Rgba32ui;
        let buffer = TexelBuffer { variable: id, image_type, channel_type, texel_type, is_vector };
        self.pointers.insert(id, (buffer, Vec::new()));
        Some((binding, format))
    }

    /// Appends an instruction, and returns its result ID.
    fn emit(&mut self, opcode: Op, result_type: Word, operands: &[Word]) -> Word {
        let (result, operands) = (self.builder.id(), operands.iter().copied().map(Operand::IdRef).collect());
        self.output.push(Instruction::new(opcode, Some(result_type), Some(result), operands));
        result
    }

    fn rewrite_instruction(&mut self, mut instruction: Instruction) -> Result<()> {
        let (opcode, result_type) = (instruction.class.opcode, instruction.result_type);
        let ids: Vec<_> = instruction.operands.iter().filter_map(Operand::id_ref_any).collect();
        let Some((buffer, indices)) = ids.iter().find_map(|id| self.pointers.get(id)).cloned() else {
            self.output.push(instruction);
            return Ok(());
        };
        let TexelBuffer { variable, image_type, channel_type, texel_type, is_vector } = buffer;
        match (opcode, &indices[..], instruction.result_id) {
            (Op::AccessChain, _, Some(pointer)) => {
                self.pointers.insert(pointer, (buffer, [&indices[..], &ids[1..]].concat()));
            }
            (Op::Load | Op::AtomicLoad, &[_, index], result) => {
                let image = self.emit(Op::Load, image_type, &[variable]);
                let mut bits = self.emit(Op::ImageRead, texel_type, &[image, index]);
                if !is_vector {
                    let (texel, operands) = (bits, [Operand::LiteralBit32(0)]);
                    bits = self.emit(Op::CompositeExtract, channel_type, &[texel]);
                    self.output.last_mut().expect("an instruction was just emitted").operands.extend(operands);
                }
                self.output.push(Instruction::new(Op::Bitcast, result_type, result, vec![Operand::IdRef(bits)]));
            }
            (Op::Store | Op::AtomicStore, &[_, index], _) => {
                let mut texel =
                    self.emit(Op::Bitcast, if is_vector { texel_type } else { channel_type }, &ids[ids.len() - 1..]);
                if !is_vector {
                    texel = self.emit(Op::CompositeConstruct, texel_type, &[texel; 4]);
                }
                let operands = [self.emit(Op::Load, image_type, &[variable]), index, texel].map(Operand::IdRef);
                self.output.push(Instruction::new(Op::ImageWrite, None, None, operands.into()));
            }
            // The index of the struct's member is the constant 0, which serves as the sample index.
            (Op::AtomicIAdd | Op::AtomicUMax | Op::AtomicSMax, &[zero, index], _) => {
                let pointer_type = self.builder.type_pointer(None, StorageClass::Image, channel_type);
                let pointer = self.emit(Op::ImageTexelPointer, pointer_type, &[variable, index, zero]);
                instruction.operands[0] = Operand::IdRef(pointer);
                self.output.push(instruction);
            }
            _ => bail!("Op{opcode:?} with {} indices is not supported on a texel buffer", indices.len()),
        }
        Ok(())
    }
}
