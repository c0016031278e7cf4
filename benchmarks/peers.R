# Time one R peer on the arrays in a folder: Rscript peers.R JOB FOLDER
job <- commandArgs(TRUE)[1]
read <- function(name) readBin(path <- file.path(commandArgs(TRUE)[2], name), "double", file.size(path) / 8)
y <- read("y")
x <- matrix(read("x"), ncol = length(y))
suppressMessages(library(job, character.only = TRUE))
work <- switch(job,
  edgeR = function() {
    design <- model.matrix(~y)
    counts <- calcNormFactors(DGEList(x)[filterByExpr(x, group = y), , keep.lib.sizes = FALSE])
    eBayes(lmFit(voom(counts, design), design))
  },
  samr = function() samr.compute.delta.table(samr(list(x = x, y = y + 1, logged2 = TRUE), "Two class unpaired", nperms = 100)),
  multtest = function() mt.maxT(x, y, B = 1000),
  pamr = function() {
    data <- list(x = x, y = factor(y))
    pamr.cv(pamr.train(data), data, nfold = 10)
  }
)
invisible(capture.output(seconds <- min(replicate(2, system.time(work())[["elapsed"]]))))
cat(seconds, "\n")
