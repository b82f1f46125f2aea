//! Tensor expressions with a written schedule, which take and give whole buffers and fuse with nothing.

use super::region::RegionFuser;
use crate::schedule::pipeline::kernels;
use crate::task::Work;
use braze_ir::pipeline::Pipeline;
use braze_ir::{Node, Result};
use braze_kernel::kernel::Statement;

impl RegionFuser<'_> {
    pub fn scheduled(&mut self, node: &Node, pipeline: &Pipeline) -> Result<()> {
        let graph = self.graph;
        let operands: Vec<_> = node.operands.iter().map(|&operand| (self.buffer(operand), graph.ty(operand))).collect();
        let results: Vec<_> = node.results().map(|result| self.allocate(result)).collect();
        node.results().zip(&results).for_each(|(result, &buffer)| self.bind(result, buffer));
        for mut kernel in
            kernels(pipeline, &operands, &results, &mut self.fuser.program.buffers, self.fuser.target.vector_bytes)?
        {
            Statement::each_stage_mut(&mut kernel.body, &mut |stage| stage.watch_all(node.location.watch));
            self.push(Work::Scheduled(Box::new(kernel)));
        }
        Ok(())
    }
}
