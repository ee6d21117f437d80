--- The routines that BLAS itself lacks.
local arguments = require "moonkern.arguments"
local mk = require "moonkern"
local patches = require "moonkern.blas.patches"
local precision = require "moonkern.blas.precision"
local vouch = require("moonkern.core.host").vouch

local of, pixel = precision.of, patches.pixel

local extras = {}

local function unchecked(name, body) return mk.kernel(vouch(body), { name = name, checked = false }) end

function extras.axpy_batched(alphas, x, y)
  local factors <close> = alphas:reshape { #alphas, 1 }
  y:assign(mk.where(factors:eq(0), y, x:astype(of(x).wide) * factors + y))
end

--- Level 3 loads when it is first needed.
local function level3() return require "moonkern.blas.level3" end

function extras.gemm_strided_batched(...) level3().gemm(...) end

function extras.gemm_batched(alphas, a, b, betas, c, options)
  local wide = of(c).wide
  local function factor(x, conjugates)
    if conjugates and of(x).parts == 2 then return x:conj() end
    return x:dtype() == wide and x:transpose(1, 2, 3) or x:astype(wide)
  end
  local left <close> = factor(a, options.conjugate_a)
  local right <close> = factor(b, options.conjugate_b)
  local alpha <close> = alphas:reshape { #alphas, 1, 1 }
  local beta <close> = betas:reshape { #betas, 1, 1 }
  c:assign(mk.where(alpha:eq(0), 0, left:matmul(right) * alpha) + mk.where(beta:eq(0), 0, c:astype(wide) * beta))
end

function extras.had(alpha, x, y, beta, z)
  if alpha == 0 then return precision.rescale(beta, z) end
  local wide = of(x).wide
  if beta == 0 then return z:assign(x:astype(wide) * alpha * y) end
  z:assign(x:astype(wide) * alpha * y + z:astype(wide) * beta)
end

function extras.omatcopy(alpha, a, b, options)
  if alpha == 0 then return b:assign(0) end
  local source <close> = options.transpose and a:transpose() or a:transpose(1, 2)
  if options.conjugate then return b:assign(source:astype(of(a).wide):conj() * alpha) end
  if alpha == 1 then return b:assign(source) end
  b:assign(source:astype(of(a).wide) * alpha)
end

--- A work-item copies one place in the image for every element of a patch.
local spread = unchecked("blas_im2col", function(image, columns, g, flips)
  local channel, down, across = mk.global_id()
  local place = (down - 1) * g.places_x + across
  for u = 0, g.kernel_y - 1 do
    local i = pixel(down - 1, flips and g.kernel_y - 1 - u or u, g.stride_y, g.dilation_y, g.padding_y) + 1
    for v = 0, g.kernel_x - 1 do
      local j = pixel(across - 1, flips and g.kernel_x - 1 - v or v, g.stride_x, g.dilation_x, g.padding_x) + 1
      local is_inside = i >= 1 and i <= image:size(2) and j >= 1 and j <= image:size(3)
      local row = ((channel - 1) * g.kernel_y + u) * g.kernel_x + v + 1
      columns[row][place] = is_inside and image[channel][i][j] or mk.cast(0, image:dtype())
    end
  end
end)

--- The patch, from 0, that has a position at some distance from the first one's; or a negative number.
local function patch_at(distance, stride, count, has_strides)
  local patch = has_strides and distance // stride or distance
  return (patch < count and (not has_strides or patch * stride == distance)) and patch or -1
end

--- A work-item sums what one pixel gets, so no two write the same one.
local collect = unchecked("blas_col2im", function(columns, image, g, flips, has_strides, wide)
  local channel, i, j = mk.global_id()
  local sum = mk.cast(image[channel][i][j], wide)
  for u = 0, g.kernel_y - 1 do
    local from_top = i - 1 - pixel(0, flips and g.kernel_y - 1 - u or u, 0, g.dilation_y, g.padding_y)
    local down = patch_at(from_top, g.stride_y, g.places_y, has_strides)
    for v = 0, g.kernel_x - 1 do
      local from_left = j - 1 - pixel(0, flips and g.kernel_x - 1 - v or v, 0, g.dilation_x, g.padding_x)
      local across = patch_at(from_left, g.stride_x, g.places_x, has_strides)
      if down >= 0 and across >= 0 then
        sum = sum + columns[((channel - 1) * g.kernel_y + u) * g.kernel_x + v + 1][down * g.places_x + across + 1]
      end
    end
  end
  image[channel][i][j] = sum
end)

---@return moonkern.patches
local function read_patches(name, image, columns, options)
  if not options.kernel then arguments.fail("%s needs the option 'kernel', the height and width of a patch", name) end
  local g = patches.describe(name, image:size(2), image:size(3), options.kernel, options)
  local rows, places = 1.0 * #image * g.kernel_y * g.kernel_x, 1.0 * g.places_y * g.places_x -- floats do not wrap
  if #columns ~= rows or columns:size(2) ~= places then
    local shapes = { arguments.spell(image:shape()), arguments.spell(columns:shape()) }
    arguments.fail(
      "%s: the patches of a %s image fill %.0fx%.0f, but 'columns' is %s",
      name,
      shapes[1],
      rows,
      places,
      shapes[2]
    )
  end
  return g
end

function extras.im2col(image, columns, options)
  local g = read_patches("im2col", image, columns, options)
  spread:launch({ #image, g.places_y, g.places_x }, image, columns, g, options.flip == true)
end

function extras.col2im(columns, image, options)
  local g = read_patches("col2im", image, columns, options)
  collect:launch(image:shape(), columns, image, g, options.flip == true, g.stride_y * g.stride_x > 1, of(image).wide)
end

function extras.convgemm(...) level3().convgemm(...) end

return extras
