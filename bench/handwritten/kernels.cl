/* What a competent author would write for each Lua kernel in bench/workloads.lua: the same algorithm, with 32-bit
 * indices, restrict, float literals and sizes passed as arguments. kernels.cu holds the same in CUDA C. */

kernel void saxpy(int n, float a, global const float *restrict x, global float *restrict y) {
    int i = get_global_id(0);
    if (i < n) y[i] = a * x[i] + y[i];
}

/* `from` has a border of one cell around `to`. */
kernel void stencil(int height, int width, global const float *restrict from, global float *restrict to) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
    int pitch = width + 2, centre = (y + 1) * pitch + x + 1;
    to[y * width + x] =
        0.5f * from[centre] + 0.125f * (from[centre - pitch] + from[centre + pitch] + from[centre - 1] + from[centre + 1]);
}

float normal_cdf(float d) {
    float k = 1 / (1 + 0.2316419f * fabs(d));
    float series = k * (0.31938153f + k * (-0.356563782f + k * (1.781477937f + k * (-1.821255978f + k * 1.330274429f))));
    float tail = 0.3989422804f * exp(-0.5f * d * d) * series;
    return d > 0 ? 1 - tail : tail;
}

kernel void black_scholes(int n, global const float *restrict price, global const float *restrict strike,
                          global const float *restrict years, float rate, float volatility,
                          global float *restrict call, global float *restrict put) {
    int i = get_global_id(0);
    if (i >= n) return;
    float s = price[i], k = strike[i], t = years[i];
    float spread = volatility * sqrt(t);
    float d1 = (log(s / k) + (rate + 0.5f * volatility * volatility) * t) / spread;
    float discounted = k * exp(-rate * t);
    float value = s * normal_cdf(d1) - discounted * normal_cdf(d1 - spread);
    call[i] = value;
    put[i] = value - s + discounted;
}

kernel void nbody(int n, global const float4 *restrict bodies, global float3 *restrict velocities,
                  global float4 *restrict moved, float dt) {
    int i = get_global_id(0);
    if (i >= n) return;
    float4 body = bodies[i];
    float3 acceleration = 0;
    for (int j = 0; j < n; j++) {
        float4 other = bodies[j];
        float3 offset = other.xyz - body.xyz;
        float nearness = rsqrt(dot(offset, offset) + 0.01f);
        acceleration += offset * (other.w * nearness * nearness * nearness);
    }
    float3 velocity = velocities[i] + acceleration * dt;
    velocities[i] = velocity;
    moved[i] = (float4)(body.xyz + velocity * dt, body.w);
}

kernel void life(int height, int width, global const uchar *restrict board, global uchar *restrict next) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
    int above = (y > 0 ? y - 1 : height - 1) * width, row = y * width, below = (y < height - 1 ? y + 1 : 0) * width;
    int left = x > 0 ? x - 1 : width - 1, right = x < width - 1 ? x + 1 : 0;
    int neighbours = board[above + left] + board[above + x] + board[above + right] + board[row + left] +
                     board[row + right] + board[below + left] + board[below + x] + board[below + right];
    next[row + x] = neighbours == 3 || (neighbours == 2 && board[row + x] == 1);
}

kernel void histogram(int n, global const uchar *restrict samples, global uint *restrict counts) {
    local uint bins[256];
    int first_bin = get_local_id(0), group_size = get_local_size(0), stride = get_global_size(0);
    for (int bin = first_bin; bin < 256; bin += group_size) bins[bin] = 0;
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int i = get_global_id(0); i < n; i += stride) atomic_inc(&bins[samples[i]]);
    barrier(CLK_LOCAL_MEM_FENCE);
    for (int bin = first_bin; bin < 256; bin += group_size) atomic_add(&counts[bin], bins[bin]);
}

#define TILE 16

kernel __attribute__((reqd_work_group_size(TILE, TILE, 1))) void matmul(int rows, int inner, int columns,
                                                                        global const float *restrict a,
                                                                        global const float *restrict b,
                                                                        global float *restrict c) {
    local float a_tile[TILE][TILE], b_tile[TILE][TILE];
    int column = get_global_id(0), row = get_global_id(1), x = get_local_id(0), y = get_local_id(1);
    float sum = 0;
    for (int start = 0; start < inner; start += TILE) {
        a_tile[y][x] = row < rows && start + x < inner ? a[row * inner + start + x] : 0;
        b_tile[y][x] = start + y < inner && column < columns ? b[(start + y) * columns + column] : 0;
        barrier(CLK_LOCAL_MEM_FENCE);
        for (int k = 0; k < TILE; k++) sum += a_tile[y][k] * b_tile[k][x];
        barrier(CLK_LOCAL_MEM_FENCE);
    }
    if (row < rows && column < columns) c[row * columns + column] = sum;
}

#define BOUNCES 5
#define SAMPLES 3
#define NEAR 1e-3f
#define FAR 1e4f
#define SKY (-1)
#define FLOOR (-2)

typedef struct {
    float3 center, colour;
    float radius, mirror;
} sphere;

float3 unit(float3 v) {
    return v * rsqrt(dot(v, v));
}

int nearest(int count, global const sphere *spheres, float3 origin, float3 direction, float *found) {
    int hit = SKY;
    float distance = FAR;
    if (direction.y < 0 && origin.y < -direction.y * FAR) {
        hit = FLOOR;
        distance = origin.y / -direction.y;
    }
    for (int k = 0; k < count; k++) {
        float3 to_center = spheres[k].center - origin;
        float along = dot(to_center, direction), radius = spheres[k].radius;
        float half_chord_squared = radius * radius + along * along - dot(to_center, to_center);
        if (half_chord_squared > 0) {
            float entry = along - sqrt(half_chord_squared);
            if (entry > NEAR && entry < distance) {
                hit = k;
                distance = entry;
            }
        }
    }
    *found = distance;
    return hit;
}

float3 trace(int count, global const sphere *spheres, float3 origin, float3 direction) {
    const float3 to_sun = (float3)(-0.48f, 0.8f, -0.36f), horizon = (float3)(0.8f, 0.87f, 0.95f);
    float3 light = 0;
    float share = 1, distance, unused;
    for (int bounce = 0; bounce < BOUNCES; bounce++) {
        int hit = nearest(count, spheres, origin, direction, &distance);
        if (hit == SKY) return light + (horizon - (float3)(0.9f, 0.7f, 0.25f) * fabs(direction.y)) * share;
        origin += direction * distance;
        float3 normal = (float3)(0, 1, 0), colour = (float3)(0.75f, 0.72f, 0.66f);
        float mirror = 0.15f;
        if (hit != FLOOR) {
            normal = unit(origin - spheres[hit].center);
            colour = spheres[hit].colour;
            mirror = spheres[hit].mirror;
        } else if ((((int)(origin.x + FAR) + (int)(origin.z + FAR)) & 1) == 0) {
            colour = (float3)(0.08f, 0.1f, 0.13f);
        }
        direction -= normal * (2 * dot(direction, normal));
        float3 lit = colour * 0.15f;
        float facing = dot(normal, to_sun);
        if (facing > 0 && nearest(count, spheres, origin, to_sun, &unused) == SKY) {
            float glint = max(dot(direction, to_sun) * 50 - 49, 0.0f);
            lit += colour * (0.85f * facing) + glint * glint * 2;
        }
        float clarity = 1 / (1 + distance * distance * 0.0008f);
        light += (lit * ((1 - mirror) * clarity) + horizon * (1 - clarity)) * share;
        share *= mirror * clarity;
    }
    return light;
}

kernel void raytracer(int height, int width, global uchar *restrict pixels, int count,
                      global const sphere *restrict spheres) {
    int x = get_global_id(0), y = get_global_id(1);
    if (x >= width || y >= height) return;
    float scale = 0.5f / (height * SAMPLES);
    float3 sum = 0;
    for (int down = 0; down < SAMPLES; down++) {
        for (int across = 0; across < SAMPLES; across++) {
            float right = ((2 * x - width) * SAMPLES + 2 * across + 1) * scale;
            float up = ((height - 2 * y) * SAMPLES - 2 * down - 1) * scale;
            sum += trace(count, spheres, (float3)(0, 1.7f, -6), unit((float3)(right, up - 0.2f, 1.35f)));
        }
    }
    vstore3(convert_uchar3(sqrt(clamp(sum / (SAMPLES * SAMPLES), 0.0f, 1.0f)) * 255), y * width + x, pixels);
}

/* The naive forms, one element a work-item, that moonkern should beat on a CPU. */
#define MAP(function)                                                                       \
    kernel void map_##function(global const float *restrict x, global float *restrict y) { \
        y[get_global_id(0)] = function(x[get_global_id(0)]);                                \
    }
MAP(tanh)
MAP(exp)
MAP(sin)
