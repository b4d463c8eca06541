uniform vec4 cut;
uniform float opacity, shine_of_surface, picked;
uniform bool capped, shadowed;

in vec3 point, normal, front, back;
flat in float body;
out vec4 result;

void main() {
    vec3 p = point, n = normalize(gl_FrontFacing ? normal : -normal), albedo = gl_FrontFacing ? front : back;
    float before = dot(cut, vec4(eye, 1.0));
    if (capped && !gl_FrontFacing && before < 0.0) {
        // The inside of a closed surface is seen through the cut, and is shaded as the cut's face.
        p = mix(eye, p, before / (before - dot(cut, vec4(p, 1.0))));
        n = -cut.xyz;
    }
    vec3 light, open;
    float gloss, grazing = 1.0 - abs(dot(n, normalize(eye - p)));
    shine(p, n, shadowed, light, open, gloss);
    if (body == picked && mod(gl_FragCoord.x + gl_FragCoord.y, 10.0) < 4.0)  // stripes show on any colour
        albedo = albedo.g > 0.5 ? 0.3 * albedo : mix(albedo, vec3(1.0), 0.6);
    vec3 color = albedo * light + shine_of_surface * gloss + 0.12 * pow(grazing, 4.0) * light;
    float alpha = opacity < 1.0 ? opacity * (0.5 + 1.3 * grazing * grazing) : 1.0;  // as glass, denser edge-on
    result = vec4(color, 1.0) * alpha;
}
